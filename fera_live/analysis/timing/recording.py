"""Estimates the delay of every touch that was read from a video's overlay."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from fera_live.analysis.timing.estimator import MIN_FRAME_GAP_S, DelayEstimator
from fera_live.analysis.timing.measurement import WINDOW_AFTER_S, WINDOW_BEFORE_S
from fera_live.analysis.touch.overlays import is_overlay
from fera_live.bus.messages import Tone, Touch
from fera_live.core.errors import InputError
from fera_live.core.piste_profile import LampRegions
from fera_live.sources.buzzer.audio_track import read_tones
from fera_live.sources.camera.spans import read_frames_per_span
from fera_live.sources.camera.video_reader import VideoReader


def estimate_delays(video: Path, touches: Sequence[Touch], regions: LampRegions) -> list[Touch]:
    """Return copies of `touches`, which must be sorted by time, with `delay_s` set if `regions` are an overlay."""
    if not (touches and is_overlay(regions)):
        return list(touches)
    estimator = DelayEstimator(regions, cache(lambda: list(read_available_tones(video))))
    spans = [(touch.time_s - WINDOW_BEFORE_S, touch.time_s + WINDOW_AFTER_S) for touch in touches]
    keyframes_s, _ = VideoReader(video).scan_keyframes()
    for touch, frames in zip(touches, read_frames_per_span(video, keyframes_s, spans, MIN_FRAME_GAP_S)):
        for frame in frames:
            estimator.add_frame(frame)
        estimator.measure_touch(touch)
    return [replace(touch, delay_s=estimator.estimate_delay(touch)) for touch in touches]


def read_available_tones(video: Path) -> Iterator[Tone]:
    """Yield the tones of the audio track. A missing or damaged track is not an error, as the buzzer is a fallback."""
    with contextlib.suppress(InputError):
        yield from read_tones(video)
