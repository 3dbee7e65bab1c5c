"""Decodes the video track of one file or stream, with strictly increasing timestamps."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import av

from fera_live.core.errors import DeviceError, InputError
from fera_live.sources.camera.codec_changes import CodecDetector, demux_across_changes
from fera_live.sources.camera.containers import DECODER_OPTIONS, MAX_PIXELS, open_video_file, select_video_stream
from fera_live.sources.camera.deinterlace import Deinterlacer
from fera_live.sources.camera.frame_converter import clear_wrong_colour_tags
from fera_live.sources.camera.network import StreamAddress, is_live, open_stream
from fera_live.sources.camera.timestamps import MAX_BACKWARD_JUMP_S, StreamPart, TimestampUnwrapper
from fera_live.sources.camera.urls import redact_url

TRANSPORT_PACKET_BYTES = (188, 192, 204)
MAX_SHORTFALL_S = 0.25  # a file whose last packet ends this much before its stated duration is truncated
JOIN_PACKET_COUNT = 3  # the demuxer flags a packet this close to a join as corrupt, as the continuity counter jumps

type TimePredicate = Callable[[float], bool]

log = logging.getLogger(__name__)
_damaged_names = set[str]()


class PacketIndex(NamedTuple):
    """The result of a packet scan. Its times are approximate, because only the first frame is decoded."""

    keyframes_s: list[float]
    end_s: float
    origin_s: float  # the first frame's timestamp
    parts: list[StreamPart]


class VideoDecoder:
    """Times are a player's: seconds from the first frame. `scan_packets` and `decode_frames` close the decoder."""

    def __init__(self, source: Path | StreamAddress) -> None:
        self.name = str(source) if isinstance(source, Path) else redact_url(source.url)
        self.container = open_video_file(source) if isinstance(source, Path) else open_stream(source)
        try:
            self.stream = select_video_stream(self.container, self.name)
        except InputError:
            self.close()
            raise
        self.is_live = not isinstance(source, Path) and is_live(self.container, self.stream)
        self.stated_duration_s = 0.0 if self.is_live else (self.container.duration or 0) / av.time_base
        self.allows_discontinuities = bool(self.container.format.flags & av.format.Flags.ts_discont.value)
        self.fps = float(self.stream.guessed_rate or 30)
        # Frame threading has more throughput than slice threading, but adds a frame of latency per thread.
        self.stream.codec_context.thread_type = "SLICE" if self.is_live else "AUTO"
        self.stream.codec_context.options = dict(DECODER_OPTIONS)
        self._source = source
        self._codec = self.stream.codec_context
        self._codec_detector = CodecDetector(self.container, self.stream)
        self._unwrapper = TimestampUnwrapper(1 / self.fps, self.allows_discontinuities)
        self._has_size = self.stream.codec_context.width > 0
        self._is_damaged = False
        self._origin_s = 0.0  # the first frame's timestamp
        self._current_time_s = -1.0  # of the latest frame; negative before the first

    def close(self) -> None:
        self.container.close()

    def scan_packets(self) -> PacketIndex:
        """Demux the whole file to find its keyframes, its end and its timestamp discontinuities."""
        self.stream.codec_context.thread_type = "SLICE"
        keyframes_s = [0.0]
        end_s = 0.0
        with self.container, self._translate_errors():
            packets = self._read_packets()
            # Time 0 is the first decoded frame, which an edit list may place well after the first packet.
            first_frame = next(self._decode_packets(packets, lambda t: False), None)
            if first_frame:
                self._current_time_s = self._get_next_time(first_frame.time)
            for packet in packets:
                if packet.dts is not None:
                    self._current_time_s = self._get_next_time(float(packet.dts * packet.time_base))
                    keyframes_s += [self._current_time_s] * packet.is_keyframe
                    end_s = max(end_s, self._current_time_s)
        self._require_decoded_frame()
        if self._is_damaged:
            _damaged_names.add(self.name)
        parts = self._unwrapper.parts
        parts_end_s = parts[-1].end_s + parts[-1].offset_s - self._origin_s if parts else 0.0
        return PacketIndex(keyframes_s, max(end_s + 1 / self.fps, parts_end_s), self._origin_s, parts)

    def decode_frames(self, is_late: TimePredicate) -> Iterator[tuple[float, av.VideoFrame]]:
        """Yield (time in seconds, frame). From a packet whose time `is_late`, skip to a keyframe that is not late."""
        with self.container, self._translate_errors():
            for frame in self._decode_packets(self._read_packets(), is_late):
                self._current_time_s = self._get_next_time(frame.time)
                yield self._current_time_s, frame
        self._require_decoded_frame()
        if self._is_damaged:
            _damaged_names.add(self.name)
            _warn_once_of_damage(self.name)

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """An FFmpeg error is a lost connection in a live stream. In a recording, it ends the readable part."""
        try:
            yield
        except av.FFmpegError as error:
            if self.is_live:
                raise DeviceError(f"{self.name}: the stream was interrupted ({error.strerror})") from None
            self._is_damaged = True

    def _require_decoded_frame(self) -> None:
        if self._current_time_s < 0:
            # FFmpeg reports a width of 0 for a frame of more than max_pixels.
            limit = "" if self._has_size else f" within the limit of {MAX_PIXELS / 1e6:g} megapixels"
            error_type = DeviceError if self.is_live else InputError
            raise error_type(f"{self.name}: contains no frame that can be decoded{limit}")

    def _get_next_time(self, timestamp_s: float | None) -> float:
        """Return a time after `_current_time_s`, even if `timestamp_s` is missing, repeated or far in the past."""
        if self._current_time_s < 0:
            self._origin_s = timestamp_s or 0.0
            return 0.0
        if timestamp_s is None or timestamp_s - self._origin_s < self._current_time_s - MAX_BACKWARD_JUMP_S:
            return round(self._current_time_s + 1 / self.fps, 6)
        t = timestamp_s - self._origin_s
        # A repeated timestamp advances by a quarter period, so that later ones catch up even if `fps` is too low.
        return round(t if t > self._current_time_s + 1e-4 else self._current_time_s + 0.25 / self.fps, 6)

    def _read_packets(self) -> Iterator[av.Packet[Any]]:
        """Yield the video packets with unwrapped timestamps. Set `_is_damaged` if the file is corrupt or truncated."""
        format_name = self.container.format.name
        file_size = self.container.size or 0
        # A truncated Matroska file gives no error, so its stated duration is compared with its longest stream.
        has_stated_duration = format_name.startswith("matroska")
        end_s = 0.0
        index = 0
        corrupt_indices = set[int]()
        join_indices = set[int]()
        with self._translate_errors():
            for packet in self.container.demux() if has_stated_duration else self._demux_video():
                if has_stated_duration and packet.pts is not None:
                    end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if not packet.size or packet.stream_index != self.stream.index:
                    continue
                index += 1
                part_count = len(self._unwrapper.parts)
                self._unwrapper.shift_packet(packet)
                if 0 < part_count < len(self._unwrapper.parts):
                    join_indices.update(range(index - JOIN_PACKET_COUNT, index + 1))
                if packet.is_corrupt:
                    corrupt_indices.add(index)
                # A truncated final packet would make the decoder discard the valid frames that it has buffered.
                if not (packet.is_corrupt and (packet.pos or 0) + packet.size == file_size):
                    yield packet
        self._is_damaged |= bool(corrupt_indices - join_indices)
        self._is_damaged |= has_stated_duration and end_s < self.stated_duration_s - MAX_SHORTFALL_S
        if format_name == "mpegts" and file_size > 0:
            self._is_damaged |= all(file_size % packet_size for packet_size in TRANSPORT_PACKET_BYTES)

    def _demux_video(self) -> Iterator[av.Packet[Any]]:
        if not (isinstance(self._source, Path) and self.container.format.name == "mpegts"):
            return self.container.demux(self.stream)
        open_unparsed = partial(open_video_file, self._source, fflags="+noparse+nofillin")
        return demux_across_changes(self.container, self.stream, open_unparsed)

    def _decode_packets(self, packets: Iterable[av.Packet[Any]], is_late: TimePredicate) -> Iterator[av.VideoFrame]:
        deinterlacer = Deinterlacer()
        is_skipping = False
        for packet in packets:
            if decoder_name := self._codec_detector.detect_change(packet):
                yield from self._decode_packet(None, deinterlacer)
                codec = cast(av.VideoCodecContext, av.CodecContext.create(decoder_name, "r"))
                codec.thread_type = self._codec.thread_type
                codec.options = dict(DECODER_OPTIONS)
                self._codec = codec
            if self._current_time_s >= 0 and packet.dts is not None:
                t = self._get_next_time(float(packet.dts * packet.time_base))
                was_skipping = is_skipping
                is_skipping = is_late(t) or (was_skipping and not packet.is_keyframe)
                if is_skipping and not was_skipping:
                    # The decoder buffers one frame per thread, and those frames may not be late.
                    buffered_frames = self._decode_packet(None, deinterlacer)
                    yield from (frame for frame in buffered_frames if not is_late(self._get_next_time(frame.time)))
                    self._codec.flush_buffers()
                if is_skipping:
                    self._current_time_s = t
                    continue
            yield from self._decode_packet(packet, deinterlacer)
        yield from self._decode_packet(None, deinterlacer)

    def _decode_packet(self, packet: av.Packet[Any] | None, deinterlacer: Deinterlacer) -> Iterator[av.VideoFrame]:
        """Yield the frames of `packet`, or flush the buffered frames if it is None."""
        try:
            frames = self._codec.decode(packet)
        except av.InvalidDataError:
            frames = []
            self._is_damaged = True
        for frame in frames:
            frame.time_base = self.stream.time_base
            if self.container.format.name == "avi":
                frame.pts = frame.dts  # AVI has no presentation timestamps, and FFmpeg's estimates are out of order
            clear_wrong_colour_tags(frame)
            yield from deinterlacer.push_frame(frame)
        if packet is None:
            yield from deinterlacer.drain_frames()


def is_known_damaged(path: Path) -> bool:
    """Return whether any pass over `path` in this process has found it corrupt or truncated."""
    return str(path) in _damaged_names


@cache
def _warn_once_of_damage(name: str) -> None:
    """Cached, because a recording is decoded in several passes: for lamps, and then for poses."""
    log.warning("%s: is damaged or cut off, so some frames are missing", name, extra={"notice": "damaged"})
