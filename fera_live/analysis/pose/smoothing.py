"""Speed-adaptive temporal smoothing of one fencer's joints."""

import math

import numpy as np

from fera_live.analysis.pose.person import Person
from fera_live.core.skeleton import JOINT_COUNT
from fera_live.core.types import Array

MIN_JOINT_SCORE = 0.15  # a joint with a lower score is treated as missing
RESTING_WEIGHT = 0.4  # of the new position, for a stationary joint
MOTION_THRESHOLD = 0.04  # the displacement per frame, as a fraction of `Person.size`, at which the weight reaches 1
MAX_EXTRAPOLATION_S = 0.15


class JointSmoother:
    """An exponential moving average whose weight rises with speed, so that lag stays under 0.6% of `Person.size`.

    A missing joint, as in motion blur, is extrapolated at the body's velocity for `MAX_EXTRAPOLATION_S`, with score 0.
    """

    def __init__(self) -> None:
        self._xy = np.full((JOINT_COUNT, 2), np.nan)
        self._last_visible_s = np.full(JOINT_COUNT, -math.inf)

    def update_joints(self, t: float, person: Person | None, velocity: Array) -> tuple[Array, Array]:
        """Return the smoothed joints (17, 2) and their scores (17,). `velocity` is the body's, in pixels per frame."""
        xy = self._xy + velocity
        score = np.zeros(JOINT_COUNT)
        if person:
            is_visible = person.score >= MIN_JOINT_SCORE
            displacement = person.xy - self._xy
            relative_speed = np.linalg.norm(displacement, axis=1) / person.size
            weight = np.interp(relative_speed, (0, MOTION_THRESHOLD), (RESTING_WEIGHT, 1))
            xy[is_visible] = (person.xy - np.nan_to_num((1 - weight[:, None]) * displacement))[is_visible]
            score[is_visible] = person.score[is_visible].clip(max=1)
            self._last_visible_s[is_visible] = t
        xy[t - self._last_visible_s > MAX_EXTRAPOLATION_S] = np.nan
        self._xy = xy
        return xy, score
