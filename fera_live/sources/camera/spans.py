"""Decodes only selected time spans of a recording."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from fera_live.bus.messages import Frame
from fera_live.sources.camera.video_reader import VideoReader

Span = tuple[float, float]  # (start_s, end_s)
REORDER_MARGIN_S = 0.4  # the maximum difference between a packet's decoding and presentation times


class SpanSet:
    """A union of half-open time spans."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._boundaries_s: list[float] = []
        for start_s, end_s in sorted(spans):
            if self._boundaries_s and start_s <= self._boundaries_s[-1]:
                self._boundaries_s[-1] = max(end_s, self._boundaries_s[-1])
            else:
                self._boundaries_s += [start_s, end_s]

    def __contains__(self, t: float) -> bool:
        return bisect_right(self._boundaries_s, t) % 2 == 1


def create_interval_filter(min_gap_s: float) -> Callable[[float], bool]:
    """Return a stateful predicate that accepts a time at least `min_gap_s` after the last one that it accepted."""
    last_accepted_s = -math.inf

    def is_due(t: float) -> bool:
        nonlocal last_accepted_s
        is_accepted = t - last_accepted_s >= min_gap_s
        if is_accepted:
            last_accepted_s = t
        return is_accepted

    return is_due


def read_frames_in_spans(
    path: Path, keyframes_s: list[float], spans: list[Span], min_gap_s: float = 0
) -> Iterator[Frame]:
    """Yield the frames within `spans`, at least `min_gap_s` apart, with the same pixels and times as a full decode.

    Decoding starts at the keyframe before each span.
    """
    seek_points_s = [-1.0, *keyframes_s]
    decoded_spans = SpanSet(
        (
            seek_points_s[max(0, bisect_right(seek_points_s, start_s - REORDER_MARGIN_S) - 1)] - REORDER_MARGIN_S,
            end_s + REORDER_MARGIN_S,
        )
        for start_s, end_s in spans
    )
    requested_spans = SpanSet(spans)
    is_due = create_interval_filter(min_gap_s)
    return VideoReader(path).read_frames(lambda t: t not in decoded_spans, lambda t: t in requested_spans and is_due(t))


def read_frames_per_span(
    path: Path, keyframes_s: list[float], spans: list[Span], min_gap_s: float = 0
) -> Iterator[list[Frame]]:
    """Yield a list of frames for each span, in one pass over the file. `spans` must be sorted, and may overlap."""
    frames = read_frames_in_spans(path, keyframes_s, spans, min_gap_s)
    buffered_frames: list[Frame] = []
    for start_s, end_s in spans:
        buffered_frames = [frame for frame in buffered_frames if frame.t >= start_s]
        while not buffered_frames or buffered_frames[-1].t <= end_s:
            frame = next(frames, None)
            if frame is None:
                break
            buffered_frames.append(frame)
        yield [frame for frame in buffered_frames if start_s <= frame.t <= end_s]
