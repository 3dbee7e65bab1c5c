"""Decodes a recording's audio, on the clock of its video frames."""

import contextlib
import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import groupby, pairwise
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer

from fera_live.core.errors import InputError, summarize_exception
from fera_live.core.types import Array
from fera_live.sources.camera.codec_changes import CodecDetector
from fera_live.sources.camera.containers import open_video_file, select_audio_stream
from fera_live.sources.camera.decoder import PacketIndex, VideoDecoder
from fera_live.sources.camera.recording import read_player_clock
from fera_live.sources.camera.timestamps import find_part


def read_audio(path: Path, rate_hz: int) -> Iterator[tuple[float, Array]]:
    """Yield each block's end time and mono float32 samples, from the default audio track.

    Time 0 is the first video frame, so earlier audio has negative times. Consecutive blocks may have a gap.
    Slow motion is played back at real speed, which restores its pitch.
    """
    clock = read_player_clock(path)
    boundaries_s = [-math.inf, *(chapter.start_s for chapter in clock.chapters[1:]), math.inf]
    for chapter, (min_s, max_s) in zip(clock.chapters, pairwise(boundaries_s)):
        with open_video_file(chapter.path) as container:
            stream = select_audio_stream(container)
            if not stream:
                raise InputError(f"{chapter.path}: has no audio track, which buzzer detection requires")
            frames = _decode_frames(container, stream, VideoDecoder(chapter.path).scan_packets())
            end_s = None
            try:
                for end_s, samples in _resample_frames(frames, round(rate_hz / clock.slow_motion)):
                    if min_s < chapter.start_s + end_s <= max_s:  # audio may outlast its chapter's video
                        yield clock.to_real_time(chapter.start_s + end_s), samples
            except (av.FFmpegError, ValueError) as error:
                reason = f"its audio track cannot be read after {end_s or 0:.0f} s ({summarize_exception(error)})"
                raise InputError(f"{chapter.path}: {reason}") from error
            if end_s is None:
                raise InputError(f"{chapter.path}: its audio track contains no frame that can be decoded")


def _decode_frames(
    container: InputContainer, stream: av.AudioStream, index: PacketIndex
) -> Iterator[tuple[float, av.AudioFrame]]:
    """Yield (start in player time, frame). Each stream part's timestamp offset comes from the video's `index`."""
    position = 0
    end_s = 0.0
    codec = stream.codec_context
    detector = CodecDetector(container, stream)
    for packet in container.demux(stream):
        if decoder_name := detector.detect_change(packet):
            codec = cast(av.AudioCodecContext, av.CodecContext.create(decoder_name, "r"))
        position = packet.pos or position  # only the first packet of a transport stream's PES has one
        frames = []
        with contextlib.suppress(av.InvalidDataError):  # a damaged packet leaves a gap
            frames = codec.decode(packet)
        for frame in frames:
            start_s = end_s
            duration_s = frame.samples / frame.sample_rate
            if frame.time is not None and index.parts:
                part = find_part(index.parts, position, frame.time)
                # Audio that outlasts its part's video would overlap the next part's.
                min_s = -math.inf if part is index.parts[0] else part.start_s
                max_s = math.inf if part is index.parts[-1] else part.end_s
                if not min_s <= frame.time + duration_s / 2 <= max_s:
                    continue
                start_s = frame.time + part.offset_s - index.origin_s
            end_s = start_s + duration_s
            yield start_s, frame


def _resample_frames(frames: Iterator[tuple[float, av.AudioFrame]], rate_hz: int) -> Iterator[tuple[float, Array]]:
    """Yield (end time, mono samples at `rate_hz`). A resampler has one input format, so a change needs a new one."""
    for _, same_format_frames in groupby(
        frames, lambda item: (item[1].sample_rate, item[1].layout.name, item[1].format.name)
    ):
        resampler = av.AudioResampler("flt", "mono", rate_hz)
        for start_s, frame in same_format_frames:
            frame.pts = round(start_s * frame.sample_rate)
            frame.time_base = Fraction(1, frame.sample_rate)
            for block in resampler.resample(frame):
                yield (block.time or 0.0) + block.samples / rate_hz, block.to_ndarray()[0]
