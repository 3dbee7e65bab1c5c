"""Merging of the move lanes into one timeline."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from fera_live.analysis.moves.merging import merge_lanes
from fera_live.core.fencing import MOVES, Segment


def test_merge_lanes_hand_move_joins_overlapping_foot_move():
    step = Segment(0, 0.4, ("step_forward",))
    lunge = Segment(0.36, 0.9, ("lunge",), "8", 0.9)
    hit = Segment(0.3, 0.7, ("hit",), "6", 0.8)
    parry = Segment(1.0, 1.2, ("parry",))
    assert merge_lanes([parry, hit, lunge, step]) == [
        Segment(0, 0.36, ("step_forward",)),
        Segment(0.36, 0.9, ("lunge", "hit"), "6", 0.8),
        parry,
    ]


def test_merge_lanes_long_wait_is_joined_and_split_at_hand_move():
    waits = [Segment(0, 1.6, ("wait",)), Segment(1.5, 3.1, ("wait",)), Segment(3.2, 4, ("wait",))]
    assert merge_lanes(waits) == [Segment(0, 4, ("wait",))]
    hand = [Segment(2, 2.4, ("hit",)), Segment(2.04, 2.4, ("counterattack",))]
    assert merge_lanes(waits + hand) == [
        Segment(0, 2, ("wait",)),
        Segment(2, 2.4, ("wait", "hit", "counterattack")),
        Segment(2.4, 4, ("wait",)),
    ]


@given(st.lists(st.tuples(st.integers(0, 100), st.integers(3, 40), st.sampled_from(MOVES)), max_size=12))
def test_merge_lanes_output_is_sorted_and_disjoint(windows):
    timeline = merge_lanes(Segment(start / 25, (start + length) / 25, (move,)) for start, length, move in windows)
    assert bool(timeline) == bool(windows)
    assert all(a.start_s < a.end_s <= b.start_s for a, b in pairwise(timeline))
