"""Linear resampling of poses to `RATE_HZ`, which makes move recognition independent of the camera's frame rate."""

import math
from collections.abc import Iterator

from fera_live.analysis.moves.body import NormalizedBodies

RATE_HZ = 25
MAX_GAP_S = 0.35  # a longer gap between frames is not interpolated, as that would invent motion


class Resampler:
    def __init__(self) -> None:
        self._previous: tuple[float, NormalizedBodies] | None = None

    def push_frame(self, t: float, bodies: NormalizedBodies) -> Iterator[tuple[int, NormalizedBodies]]:
        """Yield the index and interpolated bodies of each step since the previous frame. Steps in a gap are skipped."""
        previous_t, previous = self._previous or (-math.inf, bodies)
        self._previous = t, bodies
        if t - previous_t > MAX_GAP_S:
            previous_t = t - 2e-6
            previous = bodies
        for step in range(_get_last_step(previous_t) + 1, _get_last_step(t) + 1):
            fraction = min(1.0, (step / RATE_HZ - previous_t) / (t - previous_t))
            interpolated = (before + fraction * (after - before) for before, after in zip(previous, bodies))
            yield step, NormalizedBodies(*interpolated)


def _get_last_step(t: float) -> int:
    # 1 µs of tolerance absorbs the rounding error of a timestamp that lies exactly on a step.
    return math.floor((t + 1e-6) * RATE_HZ)


# Step n covers the motion from step n - 1 to step n, so a window's start time is one step before its first index.
def to_steps(time_s: float) -> float:
    return time_s * RATE_HZ + 1


def to_seconds(step: float) -> float:
    return max(step - 1, 0) / RATE_HZ
