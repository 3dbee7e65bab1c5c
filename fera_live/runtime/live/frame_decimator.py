"""Adaptive frame decimation for a stage that is slower than the camera's frame rate."""

import logging
import math
import statistics
from itertools import pairwise

from fera_live.core.log import Unmasked

UPDATE_INTERVAL_S = 2.0
# Hysteresis on the fraction of time that the stage is busy.
MAX_UTILIZATION = 0.97  # the stride increases above this
MIN_UTILIZATION = 0.8  # the stride decreases only if the resulting utilization is below this

log = logging.getLogger(__name__)


class FrameDecimator:
    """Selects every `stride`-th frame. Dropping only late frames would give irregular gaps and add latency to all."""

    def __init__(self, name: str) -> None:
        self.stride = 1
        self._name = name
        self._logged_strides = {1}
        self._period_s = 0.0
        self._last_processed_s = -math.inf
        self._frame_times_s: list[float] = []
        self._durations_s: list[float] = []

    def should_process(self, t: float) -> bool:
        self._frame_times_s.append(t)
        if t - self._frame_times_s[0] >= UPDATE_INTERVAL_S:
            self._update_stride()
        if t - self._last_processed_s < (self.stride - 0.5) * self._period_s and self.stride > 1:
            return False
        self._last_processed_s = t
        return True

    def record_duration(self, duration_s: float) -> None:
        self._durations_s.append(duration_s)

    def _update_stride(self) -> None:
        intervals_s = [later - earlier for earlier, later in pairwise(self._frame_times_s)]
        # Outliers are excluded: long intervals from a stall, and the longest duration, such as a network's warm-up.
        if len(intervals_s) > 4 and len(self._durations_s) > 2:
            self._period_s = min(statistics.median(intervals_s), 1.25 * statistics.quantiles(intervals_s, n=10)[0])
            load = statistics.fmean(sorted(self._durations_s)[:-1]) / self._period_s
            self.stride = max(math.ceil(load / MAX_UTILIZATION), min(self.stride, math.ceil(load / MIN_UTILIZATION)), 1)
        self._frame_times_s = self._frame_times_s[-1:]
        self._durations_s = []
        if self.stride not in self._logged_strides:
            self._logged_strides.add(self.stride)
            log.warning(
                "%s cannot keep up, so it takes 1 frame in %d; replays keep every frame",
                Unmasked(self._name),
                self.stride,
            )
