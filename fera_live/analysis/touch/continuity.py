"""Detects gaps and freezes in the video, during which the lamps were not observed."""

import math

import cv2
import numpy as np

from fera_live.core.types import Array

SAMPLE_SIZE = (160, 90)
BREAK_S = 0.25  # a lamp that first appears after a longer run of missing or identical frames is untimed
FREEZE_S = 0.15
MAX_CODEC_NOISE = 16  # in 8-bit levels; a frozen frame that was re-encoded still changes by this much
# Only a video that was moving can freeze. A view of the box alone is still, apart from its digits.
MIN_MOVING_FRAMES = 5
MIN_MOVING_FRACTION = 0.003


class ContinuityMonitor:
    def __init__(self) -> None:
        self.resumed_s = -math.inf  # the first frame after the latest break
        self.is_interrupted = False  # whether the latest frame follows a gap, or is frozen
        self._frame_s = -math.inf
        self._changed_s = -math.inf
        self._moved_s = -math.inf
        self._moving_frame_count = 0
        self._sample: Array | None = None

    def add_frame(self, t: float, image: Array) -> None:
        sample = cv2.resize(image, SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST)
        difference = sample if self._sample is None else cv2.absdiff(sample, self._sample)
        change = cv2.norm(difference, cv2.NORM_INF)
        is_still = t - self._moved_s > FREEZE_S
        is_frozen = is_still and self._moving_frame_count >= MIN_MOVING_FRAMES and change <= MAX_CODEC_NOISE
        self.is_interrupted = is_frozen or t - self._frame_s > BREAK_S
        if change:
            self.resumed_s = t if t - self._changed_s > BREAK_S else self.resumed_s
            self._changed_s = t
        if change > MAX_CODEC_NOISE:
            is_moving = np.count_nonzero(difference > MAX_CODEC_NOISE) >= MIN_MOVING_FRACTION * difference.size
            self._moving_frame_count = 0 if is_still else self._moving_frame_count + bool(is_moving)
            self._moved_s = t
        self._frame_s = t
        self._sample = sample
