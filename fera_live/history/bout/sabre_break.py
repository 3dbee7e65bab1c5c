"""At sabre, the first period also ends when a fencer reaches 8 hits, or 5 for veterans (t.39.1, t.42)."""

from msgspec.structs import replace

from fera_live.history.bout.bout_format import REST_S, BoutFormat
from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.events import Score


class SabreBreak:
    """Edge-triggered on the score, so that a restored or manually set clock is left unchanged."""

    def __init__(self) -> None:
        self._clock_before_break: BoutClock | None = None

    def adjust_clock(self, clock: BoutClock, bout_format: BoutFormat, old_score: Score, new_score: Score) -> BoutClock:
        """Start the rest at the hit that reaches the limit. Cancel it if that hit is withdrawn before period 2 runs."""
        limit = bout_format.sabre_break_hits
        if limit is None:
            return clock
        old_lead, new_lead = max(old_score.values()), max(new_score.values())
        if old_lead < limit == new_lead and clock.period == 1 and not clock.resting:
            self._clock_before_break = replace(clock, running=False)
            return BoutClock(1, REST_S, running=True, resting=True)
        if new_lead < limit <= old_lead:
            previous_clock = self._clock_before_break
            self._clock_before_break = None
            if previous_clock and ((clock.resting and clock.period == 1) or clock == BoutClock(2)):
                return previous_clock
        return clock
