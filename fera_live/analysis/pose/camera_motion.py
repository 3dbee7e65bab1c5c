"""Estimates the camera's horizontal pan by sparse optical flow on the background, and detects shot cuts."""

import cv2
import numpy as np

from fera_live.core.types import Array

ANALYSIS_WIDTH = 320  # frames are resized to this width in pixels
CUT_CORRELATION = 0.5  # consecutive thumbnails that correlate less than this belong to different shots
MIN_SHIFT_PIXELS = 0.05  # at ANALYSIS_WIDTH; a smaller shift is noise, which would accumulate as drift


class CameraMotionEstimator:
    def __init__(self) -> None:
        self.pan = 0.0  # cumulative, in image pixels: add it to x to cancel the pan
        self._previous: tuple[Array, Array] | None = None
        self._corners: Array = np.empty((0, 2), np.float32)
        self._min_corner_count = 0

    def add_frame(self, image: Array, fencer_boxes: list[Array]) -> bool:
        """Update `pan` from the background outside `fencer_boxes`. Return whether `image` starts a new shot."""
        scale = ANALYSIS_WIDTH / image.shape[1]
        resized = cv2.resize(image, (ANALYSIS_WIDTH, max(8, round(len(image) * scale))))
        grey = cv2.cvtColor(resized, cv2.COLOR_BGR2GRAY)
        thumbnail = cv2.resize(grey, (16, 9), interpolation=cv2.INTER_AREA)
        previous = self._previous
        self._previous = grey, thumbnail
        if previous is None:
            return False
        previous_grey, previous_thumbnail = previous
        if previous_grey.shape != grey.shape or _compute_correlation(previous_thumbnail, thumbnail) < CUT_CORRELATION:
            self._corners = self._corners[:0]
            self._min_corner_count = 0
            return True
        background_mask = _create_background_mask(grey.shape, [box * scale for box in fencer_boxes])
        self.pan -= self._estimate_shift(previous_grey, grey, background_mask) / scale
        return False

    def _estimate_shift(self, before: Array, after: Array, background_mask: Array) -> float:
        """Return the median Lucas-Kanade x displacement of the background's corners, in analysis pixels."""
        x, y = self._corners.astype(int).clip(0, np.subtract(before.shape[::-1], 1)).T
        corners = self._corners[background_mask[y, x] > 0]
        if len(corners) <= self._min_corner_count:
            detected = cv2.goodFeaturesToTrack(before, 60, 0.01, 8, mask=background_mask)
            if detected is None:
                return 0.0
            corners = detected.reshape(-1, 2)
            self._min_corner_count = int(0.7 * len(detected))
        tracked, status, error = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), winSize=(13, 13))
        is_tracked = (status.ravel() == 1) & (error.ravel() < 15)
        self._corners = tracked[is_tracked]
        shift = float(np.median((tracked - corners)[is_tracked, 0])) if is_tracked.sum() >= 4 else 0.0
        return shift if abs(shift) > MIN_SHIFT_PIXELS else 0.0


def _compute_correlation(a: Array, b: Array) -> float:
    return float(cv2.matchTemplate(a, b, cv2.TM_CCOEFF_NORMED).item())


def _create_background_mask(shape: tuple[int, ...], fencer_boxes: list[Array]) -> Array:
    """Select the rows that `fencer_boxes` span, minus the boxes. A broadcast's static graphics lie above and below."""
    mask = np.zeros(shape, np.uint8)
    top = min((box[1] for box in fencer_boxes), default=0.2 * shape[0])
    bottom = max((box[3] for box in fencer_boxes), default=0.7 * shape[0])
    mask[max(0, int(top - 0.08 * shape[0])) : max(0, int(bottom + 0.03 * shape[0])), 4:-4] = 255
    for box in fencer_boxes:
        x1, y1, x2, y2 = (box + np.array([-8, -6, 8, 8])).astype(int).clip(0)
        mask[y1:y2, x1:x2] = 0
    return mask
