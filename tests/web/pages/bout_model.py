"""A reference model of the score and the clock, written from the manual. It imports nothing from the product."""

from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

OPPONENT = {"left": "right", "right": "left"}
HIT_LIMITS = {"pool": 5, "elimination": 15, "veterans": 10}
PERIOD_COUNTS = {"pool": 1, "elimination": 3, "veterans": 2}

_event_ids = count(1)


class ModelEvent(NamedTuple):
    kind: str  # "decision", "add", "subtract", "yellow", "red", "black" or "draw"
    side: str  # for a decision, also "none" or "annulled"
    touch_number: int  # of the touch that the event decides or follows
    id: int


@dataclass
class ModelResult:
    score: dict = field(default_factory=lambda: {"left": 0, "right": 0})
    cards: dict = field(default_factory=lambda: {"left": [], "right": []})
    is_drawn: bool = False
    uncounted_touches: list = field(default_factory=list)


@dataclass
class BoutModel:
    kind: str
    names: dict = field(default_factory=lambda: {"left": "", "right": ""})
    touches: list = field(default_factory=list)  # each "in time", "out of time" or "mark"
    events: list = field(default_factory=list)
    period: int = 1
    seconds: int = 180
    state: str = "halted"  # or "running" or "resting"

    @property
    def period_count(self):
        return PERIOD_COUNTS[self.kind]

    def get_decision(self, touch_number):
        sides = [event.side for event in self.events if (event.kind, event.touch_number) == ("decision", touch_number)]
        return sides[-1] if sides else None

    def compute_result(self):
        result = ModelResult()
        for number, touch in enumerate(["start", *self.touches]):
            side = self.get_decision(number)
            if side in OPPONENT:
                if touch == "in time" and not self._is_won(result):
                    result.score[side] += 1
                else:
                    result.uncounted_touches.append(number)
            for event in self.events:
                if event.touch_number == number:
                    self._apply_event(event, result)
        return result

    def is_over(self):
        result = self.compute_result()
        is_level = result.score["left"] == result.score["right"]
        return self._is_won(result) or (self._is_time_up() and (result.is_drawn or not is_level))

    def add_event(self, kind, side, touch_number=None):
        if kind != "decision":
            touch_number = len(self.touches)
        elif self.get_decision(touch_number) == side:
            return
        self.events.append(ModelEvent(kind, side, touch_number, next(_event_ids)))
        self._fit_clock()

    def undo_event(self):
        event = self.events.pop()
        self._fit_clock()
        return event

    def add_touch(self):
        self.touches.append("out of time" if self.state == "resting" or self._is_time_up() else "in time")
        self.halt_clock()

    def start_clock(self):
        if self.state == "halted" and not (self.is_over() or self._is_time_up()):
            self.state = "running"

    def halt_clock(self):
        if self.state == "running":
            self.state = "halted"

    def end_rest(self):
        self.set_clock(self.period + 1, 180)

    def set_clock(self, period, seconds):
        is_drawn = self.compute_result().is_drawn
        self.period = period if is_drawn else min(period, self.period_count)
        self.seconds = seconds
        self.state = "halted"
        self._fit_clock()

    def set_format(self, kind):
        self.kind = kind
        if self.period + (self.state == "resting") > self.period_count:
            self.set_clock(self.period_count, 0)

    def advance_time(self, seconds):
        for _ in range(seconds):
            if self.state == "halted" or self.is_over():
                return
            self.seconds -= 1
            if self.seconds == 0 and self.state == "resting":
                self.end_rest()
            elif self.seconds == 0 and self.period < self.period_count:
                self.seconds = 60
                self.state = "resting"
            elif self.seconds == 0:
                self.state = "halted"

    def _is_time_up(self):
        return self.seconds == 0 and self.period >= self.period_count

    def _is_won(self, result):
        low, high = sorted(result.score.values())
        has_black_card = any("black" in cards for cards in result.cards.values())
        return has_black_card or (low < high and (high >= HIT_LIMITS[self.kind] or result.is_drawn))

    def _apply_event(self, event, result):
        kind = "red" if event.kind == "yellow" and result.cards[event.side] else event.kind
        if kind in ("add", "red") and not self._is_won(result):
            result.score[event.side if kind == "add" else OPPONENT[event.side]] += 1
        if kind == "subtract":
            result.score[event.side] = max(0, result.score[event.side] - 1)
        if kind in ("yellow", "red", "black"):
            result.cards[event.side].append(kind)
        result.is_drawn |= kind == "draw"

    def _fit_clock(self):
        is_drawn = self.compute_result().is_drawn
        is_extra_minute = self.period > self.period_count
        if is_drawn != is_extra_minute:
            self.period = self.period_count + 1 if is_drawn else self.period_count
            self.seconds = 60 if is_drawn else 0
            self.state = "halted"
        if self.is_over():
            self.halt_clock()
