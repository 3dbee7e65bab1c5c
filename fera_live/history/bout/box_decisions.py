"""Infers the referee's decisions from changes in a scoring box's score."""

import math

from fera_live.bus.messages import Scoreboard
from fera_live.core.fencing import HALT_S, OPPONENT, SIDES, Lamp, Side
from fera_live.history.bout.events import DecisionEvent, Score


class BoxDecisionDetector:
    """Treats one added point for a side whose lamp lit, before the clock restarts, as the decision on that touch.

    An unchanged score yields no decision, because many clubs never enter the score. Nor does a point that may be due
    to a card the box cannot report. A penalty entered without a card is indistinguishable from a hit, so inferred
    decisions are never used as training labels.
    """

    def __init__(self) -> None:
        self.board: Scoreboard | None = None
        self._halt_s = -math.inf
        self._score_delta: Score | None = None  # since the halt, excluding red-card points; None outside a halt
        self._may_be_penalty = False  # whether any point in `_score_delta` may be a penalty
        self._touch: tuple[int, dict[Side, Lamp]] | None = None  # id and lamps of the halt's touch

    def register_halt(self, t: float) -> None:
        """Start a halt at its first lamp: some boxes add a single lamp's point before the touch is complete."""
        if t >= self._halt_s + HALT_S:
            self._halt_s = t
            self._touch = None
            self._may_be_penalty = False
            self._score_delta = dict.fromkeys(SIDES, 0) if self.board else None

    def reset_baseline(self, board: Scoreboard) -> None:
        """Use `board` as the baseline, without inferring a decision from its difference to the previous one."""
        self.board = board
        self._score_delta = None

    def register_touch(self, touch_id: int, lamps: dict[Side, Lamp]) -> DecisionEvent | None:
        self._touch = touch_id, lamps
        return self._infer_decision() if self._score_delta and any(self._score_delta.values()) else None

    def update_scoreboard(self, board: Scoreboard) -> DecisionEvent | None:
        if board.lamp_s is not None:  # the scoreboard message can arrive before the lamp message
            self.register_halt(board.lamp_s)
        previous, self.board = self.board, board
        decision = None
        if previous and self._score_delta:
            hits = _count_scored_hits(previous, board)
            if any(hits.values()):
                self._score_delta = {side: self._score_delta[side] + hits[side] for side in SIDES}
                self._may_be_penalty |= any(
                    hits[side] > 0 and previous.is_red_count_full.get(OPPONENT[side]) for side in SIDES
                )
                decision = self._infer_decision()
        if previous and board.running and not previous.running:
            self._score_delta = None
        return decision

    def _infer_decision(self) -> DecisionEvent | None:
        if not (self._touch and self._score_delta):
            return None
        touch_id, lamps = self._touch
        if self._may_be_penalty:
            return DecisionEvent(touch_id, None, "box")
        for side in SIDES:
            is_only_point = self._score_delta[side] == 1 and self._score_delta[OPPONENT[side]] == 0
            if is_only_point and lamps[side] in ("on", "unknown"):
                return DecisionEvent(touch_id, side, "box")
        return None if any(self._score_delta.values()) else DecisionEvent(touch_id, None, "box")


def _count_scored_hits(previous: Scoreboard, board: Scoreboard) -> Score:
    """Return the score change minus red-card points. A card lamp may turn off by itself, so only increases count."""
    new_red_cards = {side: max(0, board.red_cards.get(side, 0) - previous.red_cards.get(side, 0)) for side in SIDES}
    return {side: board.score[side] - previous.score[side] - new_red_cards[OPPONENT[side]] for side in SIDES}
