"""Greedy temporal non-maximum suppression (NMS), and a streaming form whose result equals one pass at the end."""

from collections.abc import Iterable

from fera_live.analysis.moves.intervals import compute_intersection
from fera_live.analysis.moves.windows import MoveWindow
from fera_live.core.geometry import apply_greedy_nms

MAX_OVERLAP = 0.3  # intersection over the shorter window; above it, two windows are detections of one move


def apply_temporal_nms(windows: Iterable[MoveWindow]) -> list[MoveWindow]:
    return apply_greedy_nms(sorted(windows, key=_get_sort_key), _overlaps_any)


def apply_streaming_nms(windows: Iterable[MoveWindow], watermark: int) -> tuple[list[MoveWindow], list[MoveWindow]]:
    """Return the windows that NMS is certain to keep, and those that are still pending.

    No window that arrives later starts before the step `watermark`.
    """
    finalized: list[MoveWindow] = []
    pending: list[MoveWindow] = []
    for window in sorted(windows, key=_get_sort_key):
        if not _overlaps_any(window, finalized):
            (finalized if window.stop <= watermark and not _overlaps_any(window, pending) else pending).append(window)
    return finalized, pending


def _get_sort_key(window: MoveWindow) -> tuple[float, int]:
    return -window.logit, window.start


def _overlaps_any(window: MoveWindow, others: list[MoveWindow]) -> bool:
    start, stop = window[:2]
    for other_start, other_stop, _, _, _ in others:
        if other_start < stop and start < other_stop:
            overlap = compute_intersection(start, stop, other_start, other_stop)
            if overlap > MAX_OVERLAP * min(stop - start, other_stop - other_start):
                return True
    return False
