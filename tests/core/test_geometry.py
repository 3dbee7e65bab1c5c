"""IoU and greedy NMS."""

import numpy as np
import pytest

from fera_live.core.geometry import apply_greedy_nms, compute_iou


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ((0, 0, 2, 2), (0, 0, 2, 2), 1),
        ((0, 0, 2, 2), (1, 1, 3, 3), 1 / 7),
        ((0, 0, 2, 2), (3, 3, 5, 5), 0),
        ((1, 1, 1, 1), (1, 1, 1, 1), 0),
    ],
    ids=["identical", "overlapping", "disjoint", "empty"],
)
def test_iou_two_boxes_returns_expected_ratio(a, b, expected):
    assert compute_iou(np.array(a), np.array(b)) == pytest.approx(expected)


def test_greedy_nms_suppressed_item_suppresses_nothing():
    def is_suppressed(item, retained):
        return any(abs(item - other) <= 1 for other in retained)

    assert apply_greedy_nms([5, 6, 7, 4, 1], is_suppressed) == [5, 7, 1]
