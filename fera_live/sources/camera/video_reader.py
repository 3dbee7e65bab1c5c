"""Reads the frames of a recording or a stream: upright, scaled to the working size, and timestamped in real time."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import av

from fera_live.bus.messages import MAX_FRAME_PIXELS, Frame
from fera_live.core.errors import InputError
from fera_live.sources.camera.decoder import TimePredicate, VideoDecoder
from fera_live.sources.camera.frame_converter import FrameConverter
from fera_live.sources.camera.network import StreamAddress, is_mp4
from fera_live.sources.camera.recording import PlayerClock, read_player_clock
from fera_live.sources.camera.slow_motion import read_slow_motion_factor

PREFETCH_FRAME_COUNT = 4


def compute_working_size(width: int, height: int) -> tuple[int, int]:
    """Return (width, height), scaled down to at most `MAX_FRAME_PIXELS`, and even, as H.264 requires."""
    scale = min(1.0, math.sqrt(MAX_FRAME_PIXELS / (width * height)) + 1e-9)
    return max(2, int(width * scale) // 2 * 2), max(2, int(height * scale) // 2 * 2)


class VideoReader:
    """Times are real seconds from the first frame, across all chapters. `scan_keyframes` and `read_frames` close it."""

    def __init__(self, source: Path | str, certificate_fingerprint: str | None = None) -> None:
        """Open a file, or the URL of a stream."""
        if isinstance(source, Path):
            self._clock = read_player_clock(source)
            self.decoder = VideoDecoder(source)
        else:
            self.decoder = VideoDecoder(StreamAddress(source, certificate_fingerprint))
            self._clock = PlayerClock((), read_slow_motion_factor(self.decoder.container, self.decoder.stream))
        self.name = self.decoder.name
        self.is_recorded = not self.decoder.is_live
        self.is_fragmented = self.decoder.is_live and is_mp4(self.decoder.container)
        self.fps = self.decoder.fps * self._clock.slow_motion

    def close(self) -> None:
        self.decoder.close()

    @cached_property
    def duration_s(self) -> float:
        """The duration of all chapters in real seconds, or 0 if it is unknown."""
        if not self._clock.chapters:
            return self._clock.to_real_time(self.decoder.stated_duration_s)
        path, start_s = self._clock.chapters[-1]
        with contextlib.closing(VideoDecoder(path)) as last_decoder:
            # FFmpeg derives a transport stream's duration from its first and last timestamps, which may restart.
            duration_s = (
                last_decoder.scan_packets().end_s
                if last_decoder.allows_discontinuities
                else last_decoder.stated_duration_s
            )
        return self._clock.to_real_time(start_s + duration_s)

    def scan_keyframes(self) -> tuple[list[float], float]:
        """Return the approximate keyframe times, and the end time measured from the packets."""
        keyframes_s = []
        end_s = 0.0
        for decoder, start_s in self._open_chapters():
            index = decoder.scan_packets()
            keyframes_s += [self._clock.to_real_time(start_s + time_s) for time_s in index.keyframes_s]
            end_s = self._clock.to_real_time(start_s + index.end_s)
        return keyframes_s, end_s

    def read_frames(
        self, is_late: TimePredicate = lambda t: False, frame_filter: TimePredicate = lambda t: True
    ) -> Iterator[Frame]:
        """Yield each frame whose time passes `frame_filter`. From a time that `is_late`, skip to a keyframe.

        Every frame is scaled to the size of the first, so that pixel coordinates survive a change of resolution.
        """
        converter = None
        size = (0, 0)
        for decoder, start_s in self._open_chapters():
            pixel_aspect_ratio = float(decoder.stream.sample_aspect_ratio or 1)

            def to_real_time(time_s: float, start_s: float = start_s) -> float:
                return round(self._clock.to_real_time(start_s + time_s), 6)

            for time_s, frame in decoder.decode_frames(lambda time_s: is_late(to_real_time(time_s))):
                if not converter:
                    converter = FrameConverter(frame)
                    size = max(1, round(frame.width * pixel_aspect_ratio)), frame.height
                t = to_real_time(time_s)
                if frame_filter(t):
                    try:
                        image = converter.convert_frame(frame, compute_working_size(*size))
                    except av.FFmpegError as error:
                        reason = f"its {frame.format.name} frames cannot be converted ({error.strerror})"
                        raise InputError(f"{decoder.name}: {reason}") from None
                    yield Frame(t, image, converter.get_upright_size(size))

    def _open_chapters(self) -> Iterator[tuple[VideoDecoder, float]]:
        yield self.decoder, 0.0
        for path, start_s in self._clock.chapters[1:]:
            yield VideoDecoder(path), start_s


def check_decodable(path: Path) -> None:
    """Raise `InputError` unless the first frame of `path` can be decoded."""
    with contextlib.closing(VideoReader(path)) as video:
        next(video.read_frames())


def prefetch_frames(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Yield `frames`, decoding the next `PREFETCH_FRAME_COUNT` on a thread while the caller processes each."""
    with ThreadPoolExecutor(1) as executor:
        for frame in executor.map(lambda _: next(frames, None), itertools.count(), buffersize=PREFETCH_FRAME_COUNT):
            if frame is None:
                return
            yield frame
