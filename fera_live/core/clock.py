"""Monotonic clocks, which changes to the wall clock do not affect."""

import sys
import time
from typing import NamedTuple, Self


def get_monotonic_time() -> float:
    """Return seconds on a high-resolution, system-wide clock that includes suspend, so that calls age during it."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    if sys.platform == "darwin":
        return time.clock_gettime(time.CLOCK_MONOTONIC)
    return time.perf_counter()


class Timestamp(NamedTuple):
    """One instant, in Unix time and on the clock of `get_monotonic_time`."""

    wall_s: float
    monotonic_s: float

    @classmethod
    def from_current_time(cls) -> Self:
        return cls(time.time(), get_monotonic_time())

    @property
    def age_s(self) -> float:
        return get_monotonic_time() - self.monotonic_s


class SessionClock(NamedTuple):
    """A live run's clock. Its value, the run time, is the `t` and `time_s` of messages."""

    origin: float  # the monotonic time at run time 0
    speed: float  # run seconds per real second

    def to_run_time(self, monotonic_s: float) -> float:
        return (monotonic_s - self.origin) * self.speed

    def get_run_time(self) -> float:
        return self.to_run_time(get_monotonic_time())

    def get_elapsed_s(self, t: float) -> float:
        """Return the real seconds since run time `t`, independent of `speed`. Negative if `t` is in the future."""
        return (self.get_run_time() - t) / self.speed
