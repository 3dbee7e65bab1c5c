"""Immutable bout clock: periods, the rests between them, and the extra minute."""

import math
from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace

from fera_live.history.bout.bout_format import EXTRA_PERIOD_S, PERIOD_S, REST_S, BoutFormat


class BoutClock(Struct, frozen=True):
    period: int = 1  # from 1; `BoutFormat.periods + 1` is the extra minute
    remaining_s: float = field(name="left_s", default=PERIOD_S)
    running: bool = False
    resting: bool = False  # in the rest that follows `period`

    def is_expired(self, bout_format: BoutFormat) -> bool:
        return self.remaining_s == 0 and self.period >= bout_format.periods > 0 and not self.resting

    def round_up_to_second(self) -> Self:
        """Round `remaining_s` up for display, so that 0 appears only when time has expired."""
        return replace(self, remaining_s=math.ceil(self.remaining_s))

    def advance_time(self, elapsed_s: float, bout_format: BoutFormat) -> Self:
        """Return the clock `elapsed_s` later. A rest starts automatically; the next period starts stopped."""
        if not self.running:
            return self
        if elapsed_s < self.remaining_s:
            return replace(self, remaining_s=self.remaining_s - elapsed_s)
        if self.resting:
            return type(self)(self.period + 1)
        if self.period < bout_format.periods:
            return replace(self, remaining_s=REST_S, resting=True)
        return replace(self, remaining_s=0.0, running=False)

    def set_running(self, running: bool) -> Self:
        """Start or stop the clock. Ignored in a rest, so that a late tap to halt a period cannot start the next."""
        return self if self.resting else replace(self, running=running)

    def fit_to_format(self, bout_format: BoutFormat, has_draw: bool) -> Self:
        """Enter the extra minute if `has_draw`. Otherwise clamp to the last period, after an undo or format change."""
        if has_draw and self.period != bout_format.periods + 1:
            return type(self)(bout_format.periods + 1, EXTRA_PERIOD_S)
        if not has_draw and self.period + self.resting > bout_format.periods:
            return type(self)(bout_format.periods, 0.0) if bout_format.periods else type(self)()
        return replace(self, running=True) if self.resting else self  # resumes a rest that an undone win had stopped
