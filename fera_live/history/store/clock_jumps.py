"""Detects wall-clock jumps, so that clip retention never depends on a single clock reading.

A long period without use is at first indistinguishable from a clock set ahead, but a wrong clock is later corrected.
A large forward jump is therefore excluded from all ages until subsequent readings confirm it.
"""

import math

from msgspec import Struct

DAY_S = 24 * 3600
MIN_DAY_INTERVAL_S = 20 * 3600  # a reading this far from the first of the usage day starts a new usage day
# A jump is confirmed once both this duration and this number of usage days have passed.
CONFIRMATION_S = 7 * DAY_S
CONFIRMATION_DAY_COUNT = 2
MAX_GAP_S = 8 * DAY_S  # a longer gap between usage days is always a jump
RECENT_GAP_COUNT = 7  # the maximum number of usage days in a week


class ClockJump(Struct):
    start: float  # Unix times
    end: float
    later_day_count: int = 0


class ClockHistory(Struct):
    day_start: float | None = None  # first reading of the latest usage day
    jumps: list[ClockJump] = []  # unconfirmed forward jumps
    set_back_to: float | None = None  # earliest reading since the last backward jump
    recent_gaps_s: list[float] = []  # gaps between usage days, each at most MAX_GAP_S

    def is_new_day(self, now: float) -> bool:
        return self.day_start is None or abs(now - self.day_start) >= MIN_DAY_INTERVAL_S

    def start_day(self, now: float, max_gap_s: float) -> tuple[float, float] | None:
        """Start a usage day at `now`. If that ends a period in which the clock was wrong, return the period's bounds.

        A gap of up to `max_gap_s` is not a jump. Nor is one within a day of a recent gap, because weekly use would
        otherwise defer every expiry.
        """
        previous = now if self.day_start is None else self.day_start
        self.day_start = now
        max_gap_s = min(max([max_gap_s, *(gap_s + DAY_S for gap_s in self.recent_gaps_s)]), MAX_GAP_S)
        if 0 < now - previous <= MAX_GAP_S:
            self.recent_gaps_s = [*self.recent_gaps_s, now - previous][-RECENT_GAP_COUNT:]
        is_jump = abs(now - previous) > max_gap_s
        reverted_ends = [jump.end for jump in self.jumps if jump.start <= now < jump.end]
        for jump in self.jumps:
            jump.end = min(jump.end, now)
            jump.later_day_count += now > previous
        self.jumps = [jump for jump in self.jumps if jump.end - jump.start > max_gap_s and not _is_confirmed(jump, now)]
        if is_jump and now < previous:
            self.set_back_to = min(now, self.set_back_to or math.inf)
            if reverted_ends:  # the clock was ahead
                return min(reverted_ends) - DAY_S, math.inf
        elif is_jump:
            self.jumps.append(ClockJump(previous, now))
            if self.set_back_to is not None:  # the clock was behind
                period = self.set_back_to - DAY_S, previous + DAY_S
                self.set_back_to = None
                return period
        return None

    def get_confirmed_age(self, timestamp: float, now: float) -> float:
        """Return the seconds from `timestamp` to `now`, minus the unconfirmed jumps between them."""
        return now - timestamp - sum(max(0, jump.end - max(jump.start, timestamp)) for jump in self.jumps)


def _is_confirmed(jump: ClockJump, now: float) -> bool:
    return now - jump.end >= CONFIRMATION_S and jump.later_day_count >= CONFIRMATION_DAY_COUNT
