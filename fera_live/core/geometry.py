"""Box overlap and greedy non-maximum suppression (NMS)."""

from collections.abc import Callable, Iterable

import numpy as np

from fera_live.core.types import Array


def compute_intersection_area(a: Array, b: Array) -> np.number:
    """Return the area shared by two (x1, y1, x2, y2) boxes, in their dtype."""
    return (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()


def compute_iou(a: Array, b: Array) -> float:
    """Return the intersection over union of two (x1, y1, x2, y2) boxes, or 0 if both are empty."""
    intersection = compute_intersection_area(a, b)
    union = (a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - intersection
    return float(intersection / max(union, 1e-9))


def apply_greedy_nms[Item](ranked: Iterable[Item], is_suppressed: Callable[[Item, list[Item]], bool]) -> list[Item]:
    """Return the items of `ranked`, which is sorted best first, that no better retained item suppresses.

    `is_suppressed(item, retained)` receives all the retained items at once, so that a hot path needs one call per item.
    """
    retained: list[Item] = []
    for item in ranked:
        if not is_suppressed(item, retained):
            retained.append(item)
    return retained
