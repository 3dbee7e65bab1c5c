"""Proposes boxes for pose estimation: selects the detector's window, then filters and ranks its detections."""

from collections import deque
from collections.abc import Callable
from itertools import cycle

import cv2
import numpy as np

from fera_live.analysis.pose.person import Person
from fera_live.core.geometry import compute_iou
from fera_live.core.piste_profile import Corner
from fera_live.core.types import Array

# (image, window) -> (boxes, scores) of the people in that window.
DetectFunction = Callable[[Array, Array], tuple[Array, Array]]

# The maximum distance from the feet to the piste, as a fraction of the box's height. An adjacent piste exceeds both.
ENTRY_MARGIN = 0.12  # for a new detection
EXIT_MARGIN = 0.3  # for an estimated pose
MIN_BOX_HEIGHT_FRACTION = 0.06  # of the image width; a fencer measures 0.1 when the whole piste is in view
ZOOM_FRACTION = 0.6  # the size of a zoomed window, as a fraction of each image axis


class PisteRegion:
    """The piste's polygon from the profile, with `corners` in fractions of the image."""

    def __init__(self, corners: tuple[Corner, ...] = ()) -> None:
        self._corners = corners

    def contains_box(self, box: Array, image: Array, margin: float) -> bool:
        """Whether the bottom centre of `box` is within `margin` box heights of the piste. True if none is marked."""
        if not self._corners:
            return True
        polygon = cv2.convexHull(np.multiply(self._corners, image.shape[1::-1]).astype(np.float32))
        feet = float(box[0] + box[2]) / 2, float(box[3])
        return bool(cv2.pointPolygonTest(polygon, feet, True) >= -margin * (box[3] - box[1]))


class CandidateSearch:
    def __init__(self, detect: DetectFunction, piste: PisteRegion) -> None:
        self._detect = detect
        self._piste = piste
        self._window_offsets = cycle((None, 0.0, None, 1 - ZOOM_FRACTION))
        self._recent_boxes: deque[Array] = deque(maxlen=6)

    def find_untracked_boxes(self, image: Array, tracked_people: list[Person]) -> list[Array]:
        """Return up to four boxes on the piste that overlap none of `tracked_people`, best first."""
        height, width = image.shape[:2]
        boxes, scores = self._detect(image, self._select_window(tracked_people, width, height))
        min_height = max(MIN_BOX_HEIGHT_FRACTION * width, 0.35 * sum(person.size for person in tracked_people))

        def score_box(box: Array, score: float) -> float:
            # A referee in front of the piste is truncated by the bottom edge.
            is_truncated = box[3] > 0.98 * height
            # Penalising recently returned boxes rotates the search through a crowd.
            is_recent = any(compute_iou(box, other) > 0.6 for other in self._recent_boxes)
            return (box[3] - box[1]) * np.sqrt(score) * (0.5 if is_truncated else 1) * (0.5 if is_recent else 1)

        untracked_boxes = [
            box
            for box, _ in sorted(zip(boxes, scores), key=lambda detection: -score_box(*detection))
            if box[3] - box[1] >= min_height and all(compute_iou(box, person.box) < 0.4 for person in tracked_people)
            if self._piste.contains_box(box, image, ENTRY_MARGIN)
        ][: 2 if tracked_people else 4]
        self._recent_boxes.extend(untracked_boxes)
        return untracked_boxes

    def _select_window(self, tracked_people: list[Person], width: int, height: int) -> Array:
        """While a fencer is missing, alternate the full image with a zoom on either end, to detect small people."""
        left = next(self._window_offsets) if len(tracked_people) < 2 else None
        if left is None:
            return np.array([0, 0, width, height])
        centre_y = tracked_people[0].pelvis[1] / height if tracked_people else 0.5
        top = np.clip(centre_y - ZOOM_FRACTION / 2, 0, 1 - ZOOM_FRACTION)
        right, bottom = left + ZOOM_FRACTION, top + ZOOM_FRACTION
        return np.rint([left * width, top * height, right * width, bottom * height]).astype(int)
