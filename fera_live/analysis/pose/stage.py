"""The pose stage: consumes `Frame` and produces `Poses`."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from fera_live.analysis.pose.camera_motion import CameraMotionEstimator
from fera_live.analysis.pose.detection import (
    EXIT_MARGIN,
    MIN_BOX_HEIGHT_FRACTION,
    CandidateSearch,
    DetectFunction,
    PisteRegion,
)
from fera_live.analysis.pose.person import HIGH_CONFIDENCE, MIN_CONFIDENCE, Person, suppress_duplicates
from fera_live.analysis.pose.tracking import LOST_TRACK_TIMEOUT_S, FencerTracker
from fera_live.bus.messages import Frame, Message, Poses, ProfileChanged
from fera_live.bus.stage import Stage
from fera_live.core.types import Array

# (image, boxes) -> (joints, scores) for each box.
EstimateFunction = Callable[[Array, list[Array]], Iterable[tuple[Array, Array]]]

# Intervals between detector runs.
SEARCH_INTERVAL_S = 0.12  # while a fencer is missing
TRACKING_INTERVAL_S = 0.5  # while both are tracked
STABLE_INTERVAL_S = 1.5  # once both have been tracked continuously for STABLE_AFTER_S
STABLE_AFTER_S = 3.0
RESIZE_GAP_S = 0.5  # output pauses after a change of resolution, so that the jump is not interpreted as motion


class PoseStage(Stage):
    """Predicts each fencer's box from their previous pose. The detector runs only at intervals, to find new people."""

    inputs = (Frame, ProfileChanged)
    timed_input = Frame
    droppable_input = Frame
    max_lag_s = 0.1  # enough to clear the backlog after a frame on which the detector ran
    is_decimated = True
    _last_detection_s: float
    _last_missing_s: float

    def __init__(self, detect: DetectFunction, estimate: EstimateFunction) -> None:
        self._detect = detect
        self._estimate = estimate
        self._camera_motion = CameraMotionEstimator()
        self._piste = PisteRegion()
        self._t = 0.0
        self._last_resize_s = -math.inf
        self._sizes: object = None  # the source's size and the image's shape, in the previous frame
        self._reset_tracking()

    def handle_message(self, message: Message) -> Iterator[Poses]:
        if isinstance(message, ProfileChanged):
            self._piste = PisteRegion(message.profile.apply_mirror().piste)
            self._reset_tracking()
            return
        assert isinstance(message, Frame)
        t = message.t
        image = message.pixels
        sizes = message.size, image.shape
        if sizes != self._sizes:
            self._last_resize_s = t if self._sizes else -math.inf
            self._sizes = sizes
            self._reset_tracking()
        if t - self._last_resize_s < RESIZE_GAP_S:
            return
        gap_s = abs(t - self._t)
        self._t = t
        predicted_boxes = self._tracker.predict_boxes()
        is_cut = self._camera_motion.add_frame(image, predicted_boxes)
        if is_cut or gap_s > LOST_TRACK_TIMEOUT_S:
            self._reset_tracking()
            predicted_boxes = []
        people = self._estimate_people(image, predicted_boxes)
        confident_people = [person for person in people if person.confidence >= HIGH_CONFIDENCE]
        if len(confident_people) < 2:
            self._last_missing_s = t
            interval_s = SEARCH_INTERVAL_S
        else:
            interval_s = TRACKING_INTERVAL_S if t - self._last_missing_s < STABLE_AFTER_S else STABLE_INTERVAL_S
        should_detect = t - self._last_detection_s >= interval_s
        if should_detect:
            self._last_detection_s = t
            untracked_boxes = self._search.find_untracked_boxes(image, confident_people)
            people = suppress_duplicates(people + self._estimate_people(image, untracked_boxes))
        xy, score = self._tracker.update_tracks(t, people, should_reselect=should_detect)
        scale = np.divide(message.size, image.shape[1::-1])  # from image pixels to source pixels
        camera_x = float(self._camera_motion.pan * scale[0])
        yield Poses(t, (xy * scale).astype(np.float32), score.astype(np.float32), camera_x)

    def _reset_tracking(self) -> None:
        self._tracker = FencerTracker()
        self._search = CandidateSearch(self._detect, self._piste)
        self._last_detection_s = -math.inf
        self._last_missing_s = -math.inf

    def _estimate_people(self, image: Array, boxes: list[Array]) -> list[Person]:
        """Estimate a pose in each of `boxes`, and return the distinct, plausible ones that are on the piste."""
        people = [Person(xy, score, image) for xy, score in self._estimate(image, boxes)]
        # Reject a skeleton that has collapsed to a point, whatever its confidence.
        min_size = 0.4 * MIN_BOX_HEIGHT_FRACTION * image.shape[1]
        people = [person for person in people if person.confidence >= MIN_CONFIDENCE and person.size >= min_size]
        people = [person for person in people if self._piste.contains_box(person.box, image, EXIT_MARGIN)]
        return suppress_duplicates(people)
