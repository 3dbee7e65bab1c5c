"""Computes the score, cards, appeals and winner by replaying a bout's event log."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import Struct

from fera_live.core.fencing import OPPONENT, SIDES, Side
from fera_live.history.bout.bout_format import BoutFormat
from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.events import (
    AddTouchEvent,
    AppealEvent,
    BoutEvent,
    BoxScoreEvent,
    CardColour,
    CardEvent,
    ChangeEndsEvent,
    CorrectionEvent,
    DecisionEvent,
    DrawEvent,
    PassivityRedEvent,
    PointEvent,
    Score,
)

UncountedReason = Literal["time", "rest", "won"]


class EventRow(NamedTuple):
    touch_number: int  # of the touch that the event refers to or follows; 0 before the first touch
    event: BoutEvent
    clock: BoutClock = BoutClock()  # at that touch


class ScoreSheet(Struct):
    score: Score
    cards: dict[Side, list[CardColour]]
    appeals: dict[Side, int]  # remaining
    draw: Side | None = None
    winner: Side | None = None
    # Required next step: drawing lots for the extra minute, or a video review of the deciding hit.
    due: Literal["draw", "review"] | None = None
    uncounted: dict[int, UncountedReason] = {}  # awarded points that do not count, by touch number


def compute_score_sheet(
    rows: Iterable[EventRow], bout_format: BoutFormat, clock: BoutClock
) -> tuple[ScoreSheet, list[tuple[EventRow, Score]]]:
    """Return the score sheet, and each effective row paired with the score after it.

    Events are applied in touch order, so a revised decision takes effect at the position of its touch.
    """
    sheet = ScoreSheet(dict.fromkeys(SIDES, 0), {side: [] for side in SIDES}, dict.fromkeys(SIDES, bout_format.appeals))
    scored_rows = []
    for touch_number, event, touch_clock in _select_effective_rows(rows):
        # A fencer is warned only once: after any card, a yellow card becomes red.
        if isinstance(event, CardEvent) and event.colour == "yellow" and sheet.cards[event.side]:
            event = CardEvent(event.side, "red")
        uncounted_reason = _find_uncounted_reason(sheet, touch_clock, bout_format)
        if not (isinstance(event, DecisionEvent) and uncounted_reason):
            _apply_event(sheet, event, bout_format)
        elif event.decision in SIDES and event.by != "box":  # a box's score replaces the computed one
            sheet.uncounted[touch_number] = uncounted_reason
        sheet.winner = _find_winner(sheet, bout_format, is_time_expired=False)
        scored_rows.append((EventRow(touch_number, event, touch_clock), sheet.score.copy()))
    has_extra_period = sheet.draw is not None
    is_time_expired = clock.is_expired(bout_format) and has_extra_period == (clock.period > bout_format.periods)
    is_next_hit_deciding = has_extra_period or all(points + 1 == bout_format.hits for points in sheet.score.values())
    sheet.winner = _find_winner(sheet, bout_format, is_time_expired)
    if not sheet.winner and is_time_expired:
        sheet.due = "draw"
    elif not sheet.winner and is_next_hit_deciding:
        sheet.due = "review"
    return sheet, scored_rows


def swap_sides[Value](values: dict[Side, Value]) -> dict[Side, Value]:
    return {side: values[OPPONENT[side]] for side in SIDES}


def _select_effective_rows(rows: Iterable[EventRow]) -> list[EventRow]:
    """Return each touch's current decision and all other scoring events, sorted by touch number, decisions first."""
    decisions: dict[int, EventRow] = {}
    other_rows = []
    for row in rows:
        if isinstance(row.event, DecisionEvent):
            decisions[row.touch_number] = row
        elif isinstance(row.event, CorrectionEvent):
            if row.event.withdraws_decision:
                decisions.pop(row.touch_number, None)
        elif not isinstance(row.event, AddTouchEvent):
            other_rows.append(row)
    return sorted([*decisions.values(), *other_rows], key=lambda row: row.touch_number)


def _find_uncounted_reason(sheet: ScoreSheet, clock: BoutClock, bout_format: BoutFormat) -> UncountedReason | None:
    """Return the reason that a touch at `clock` cannot score, or None if it can."""
    if sheet.winner:
        return "won"
    if clock.resting and clock.period < bout_format.periods:
        return "rest"
    return "time" if clock.is_expired(bout_format) else None


def _apply_event(sheet: ScoreSheet, event: BoutEvent, bout_format: BoutFormat) -> None:
    scorer = None
    match event:
        case DecisionEvent(decision="left" | "right" as side) | PointEvent(side, 1):
            scorer = side
        case PointEvent(side):
            sheet.score[side] = max(0, sheet.score[side] - 1)
        case CardEvent(side, colour):
            sheet.cards[side].append(colour)
            scorer = OPPONENT[side] if colour == "red" else None
        # t.124.3.a: not applied if both fencers would reach the winning score.
        case PassivityRedEvent() if not sheet.winner and min(sheet.score.values()) + 1 != bout_format.hits:
            sheet.score = {side: points + 1 for side, points in sheet.score.items()}
        case AppealEvent(side, upheld=False):
            sheet.appeals[side] = max(0, sheet.appeals[side] - 1)
        case DrawEvent(side) if bout_format.periods:
            sheet.draw = side
        case BoxScoreEvent(score):
            sheet.score = score.copy()
        case ChangeEndsEvent():
            sheet.score = swap_sides(sheet.score)
            sheet.cards = swap_sides(sheet.cards)
            sheet.appeals = swap_sides(sheet.appeals)
            sheet.draw = sheet.draw and OPPONENT[sheet.draw]
    if scorer and not sheet.winner:
        sheet.score[scorer] += 1


def _find_winner(sheet: ScoreSheet, bout_format: BoutFormat, is_time_expired: bool) -> Side | None:
    for side in SIDES:
        if "black" in sheet.cards[side]:
            return OPPONENT[side]
    leader = max(SIDES, key=sheet.score.__getitem__)
    if sheet.score[leader] == sheet.score[OPPONENT[leader]]:
        return sheet.draw if is_time_expired else None
    has_winning_score = bout_format.hits is not None and sheet.score[leader] >= bout_format.hits
    return leader if has_winning_score or is_time_expired or sheet.draw else None
