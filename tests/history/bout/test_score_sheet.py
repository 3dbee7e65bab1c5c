"""Score computation from the event log, and clock transitions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from fera_live.core.fencing import OPPONENT
from fera_live.history.bout.bout_format import BOUT_FORMATS
from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.events import AppealEvent, BoxScoreEvent, CardEvent, DecisionEvent, DrawEvent, PointEvent
from fera_live.history.bout.score_sheet import EventRow, compute_score_sheet

POOL = BOUT_FORMATS["pool"]
ELIMINATION = BOUT_FORMATS["elimination"]
START = BoutClock()
EXPIRED = BoutClock(1, 0)


def create_decisions(letters):
    return [
        DecisionEvent(number, {"L": "left", "R": "right", "-": "none"}[letter])
        for number, letter in enumerate(letters, 1)
    ]


def compute_sheet(*events, bout_format=POOL, clock=START):
    rows = []
    last_touch_number = 0
    for event in events:
        last_touch_number = max(last_touch_number, getattr(event, "touch", 0))
        rows.append(EventRow(getattr(event, "touch", last_touch_number), event))
    return compute_score_sheet(rows, bout_format, clock)[0]


def compute_result(*events, **options):
    """Return (left score, right score, winner, due)."""
    score_sheet = compute_sheet(*events, **options)
    return *score_sheet.score.values(), score_sheet.winner, score_sheet.due


@pytest.mark.parametrize(
    ("events", "clock", "expected"),
    [
        (create_decisions("LR-L"), START, (2, 1, None, None)),
        (create_decisions("LRLRLRLR"), START, (4, 4, None, "review")),
        (create_decisions("LLLLRLRR"), START, (5, 1, "left", None)),
        ([*create_decisions("LLLLRLR"), DecisionEvent(2, "annulled")], START, (4, 2, None, None)),
        ([*create_decisions("LLLLL"), PointEvent("left", -1)], START, (4, 0, None, None)),
        ([PointEvent("left", -1), PointEvent("left", 1)], START, (1, 0, None, None)),
        (create_decisions("LRR"), EXPIRED, (1, 2, "right", None)),
        (create_decisions("LR"), EXPIRED, (1, 1, None, "draw")),
        ([*create_decisions("LR"), DrawEvent("right")], EXPIRED, (1, 1, None, "review")),
        ([*create_decisions("LR"), DrawEvent("right")], BoutClock(2, 0), (1, 1, "right", None)),
        (
            [*create_decisions("LR"), DrawEvent("right"), DecisionEvent(3, "left"), DecisionEvent(4, "right")],
            BoutClock(2, 9),
            (2, 1, "left", None),
        ),
        ([*create_decisions("LLL"), CardEvent("left", "black")], START, (3, 0, "right", None)),
        (
            [*create_decisions("L"), BoxScoreEvent({"left": 3, "right": 2}), DecisionEvent(2, "right")],
            START,
            (3, 3, None, None),
        ),
    ],
)
def test_score_sheet_pool_bout_result_follows_rules(events, clock, expected):
    assert compute_result(*events, clock=clock) == expected


@pytest.mark.parametrize(
    ("kind", "hit_count", "clock", "expected"),
    [
        ("elimination", 14, BoutClock(2, 0), (14, 0, None, None)),
        ("elimination", 16, START, (15, 0, "left", None)),
        ("practice", 20, EXPIRED, (20, 0, None, None)),
    ],
)
def test_score_sheet_end_of_bout_depends_on_format(kind, hit_count, clock, expected):
    assert compute_result(*create_decisions("L" * hit_count), bout_format=BOUT_FORMATS[kind], clock=clock) == expected


def test_score_sheet_second_yellow_is_red_and_rejected_appeal_is_deducted():
    events = [
        CardEvent("left", "yellow"),
        CardEvent("left", "yellow"),
        CardEvent("right", "red"),
        CardEvent("right", "yellow"),
        AppealEvent("left", True),
        AppealEvent("right", False),
    ]
    score_sheet = compute_sheet(*events, bout_format=ELIMINATION)
    assert score_sheet.cards == {"left": ["yellow", "red"], "right": ["red", "red"]}
    assert score_sheet.score == {"left": 2, "right": 1}
    assert score_sheet.appeals == {"left": 2, "right": 1}


def test_clock_period_end_starts_rest_then_stops():
    resting = BoutClock(1, 0.1, running=True).advance_time(0.2, ELIMINATION)
    assert resting == BoutClock(1, 60, running=True, resting=True)
    assert resting.advance_time(61, ELIMINATION) == BoutClock(2, 180)
    assert resting.set_running(True) == resting
    assert resting.set_running(False) == resting
    assert BoutClock(3, 0.1, running=True).advance_time(0.2, ELIMINATION) == BoutClock(3, 0)
    assert BoutClock(1, 0.01).round_up_to_second().remaining_s == 1


SIDE = st.sampled_from(["left", "right"])
EVENT = (
    st.builds(DecisionEvent, st.integers(1, 12), SIDE | st.sampled_from(["none", "annulled", None]))
    | st.builds(CardEvent, SIDE, st.sampled_from(["yellow", "red"]))
    | st.builds(PointEvent, SIDE, st.sampled_from([1, -1]))
)


@given(st.lists(EVENT, min_size=10, max_size=40))
def test_score_sheet_random_events_stay_in_range_and_symmetric(events):
    def mirror_event(event):
        name = "decision" if isinstance(event, DecisionEvent) else "side"
        return replace(event, **{name: OPPONENT.get(getattr(event, name), getattr(event, name))})

    left, right, winner, _ = compute_result(*events)
    assert 0 <= min(left, right) <= 4
    assert max(left, right) <= 5
    assert (max(left, right) == 5) == (winner is not None)
    assert compute_result(*map(mirror_event, events))[:3] == (right, left, OPPONENT.get(winner))
