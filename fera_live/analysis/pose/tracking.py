"""Tracks the two fencers across frames (FERA, section 4.2), and keeps their left and right assignment stable."""

import logging
import math
from dataclasses import dataclass, field

import numpy as np
from norfair import Detection, TrackedObject, Tracker

from fera_live.analysis.pose.fencer_selection import FencerCandidate, compute_fencer_evidence, select_fencers
from fera_live.analysis.pose.person import HIGH_CONFIDENCE, Person
from fera_live.analysis.pose.smoothing import JointSmoother
from fera_live.core.geometry import compute_iou
from fera_live.core.skeleton import JOINT_COUNT
from fera_live.core.types import Array

HYSTERESIS = 0.75  # the log-odds margin by which a candidate must exceed a tracked fencer to replace it
EVIDENCE_DECAY_PER_S = 0.25  # the maximum rate at which a tracked fencer's log-odds can fall
LOST_TRACK_TIMEOUT_S = 2.0  # how long a lost fencer's side stays reserved for re-identification
MAX_REID_DISTANCE = 0.9  # the appearance distance under which a new track is taken for a lost fencer
MAX_CROSSED_S = 2.0  # longer than a flèche; fencers who stay crossed for longer have swapped identities

# Norfair warns that a Python distance function is slow. With two tracks its cost is negligible.
logging.getLogger("norfair.tracker").setLevel(logging.ERROR)


@dataclass(eq=False)
class FencerTrack:
    track: TrackedObject
    person: Person
    last_visible_s: float
    evidence: float
    box: Array
    smoother: JointSmoother = field(default_factory=JointSmoother)

    @property
    def velocity(self) -> Array:
        """The Kalman filter's (x, y) estimate, in pixels per frame."""
        return self.track.estimate_velocity.mean(0)

    def smooth_joints(self, t: float) -> tuple[Array, Array]:
        return self.smoother.update_joints(t, self.person if self.last_visible_s == t else None, self.velocity)

    def predict_box(self) -> Array:
        frame_count = 1 + min(self.track.age - self.track.last_detection.age, 3)
        return self.box + frame_count * np.tile(self.velocity, 2)

    def update_from_detection(self, t: float) -> None:
        self.person = self.track.last_detection.data
        self.evidence = max(
            compute_fencer_evidence(self.person), self.evidence - EVIDENCE_DECAY_PER_S * (t - self.last_visible_s)
        )
        self.last_visible_s = t
        # In a blurred lunge only the legs are detected, and a box that shrank to them would never recover the torso.
        # So the box shrinks at a rate that rises with confidence.
        box = self.person.box
        predicted_box = self.box + np.tile(self.velocity, 2)
        enclosing_box = np.concatenate([np.minimum(box, predicted_box)[:2], np.maximum(box, predicted_box)[2:]])
        self.box = enclosing_box + np.interp(self.person.confidence, (0.35, 0.65), (0.1, 1)) * (box - enclosing_box)


class FencerTracker:
    def __init__(self) -> None:
        self._norfair = Tracker(
            _compute_association_cost, distance_threshold=1.7, hit_counter_max=8, initialization_delay=0
        )
        self._sides: list[FencerTrack | None] = [None, None]
        self._t = -math.inf
        self._last_uncrossed_s = -math.inf

    def predict_boxes(self) -> list[Array]:
        """Return each live track's box in the next frame, extrapolated at constant velocity."""
        return [fencer.predict_box() for fencer in self._sides if fencer and fencer.track.hit_counter_is_positive]

    def update_tracks(self, t: float, people: list[Person], should_reselect: bool) -> tuple[Array, Array]:
        """Associate `people` with tracks, and return both fencers' joints (2, 17, 2) and scores (2, 17).

        A missing fencer's joints are NaN. A new person can become a fencer only if `should_reselect` is true.
        """
        self._t = t
        tracks = self._norfair.update([Detection(person.box.reshape(2, 2), data=person) for person in people])
        visible_tracks = {track.last_detection.data: track for track in tracks if track.last_detection.data in people}
        for side, fencer in enumerate(self._sides):
            if fencer and fencer.track in visible_tracks.values():
                fencer.update_from_detection(t)
            elif fencer and t - fencer.last_visible_s > LOST_TRACK_TIMEOUT_S:
                self._sides[side] = None
        if should_reselect:
            self._reselect_fencers(visible_tracks)
        self._swap_crossed_sides()
        missing_pose = np.full((JOINT_COUNT, 2), np.nan), np.zeros(JOINT_COUNT)
        xy, score = zip(*(fencer.smooth_joints(t) if fencer else missing_pose for fencer in self._sides))
        return np.stack(xy), np.stack(score)

    def _reselect_fencers(self, visible_tracks: dict[Person, TrackedObject]) -> None:
        # A recently lost fencer remains a candidate, with decaying evidence, so that no bystander takes their side.
        current_tracks = {fencer.person: fencer for fencer in filter(None, self._sides)}
        new_tracks = {
            person: FencerTrack(track, person, self._t, compute_fencer_evidence(person), person.box)
            for person, track in visible_tracks.items()
            if person not in current_tracks and self._is_eligible(person)
        }
        candidates = [FencerCandidate(person, fencer.evidence) for person, fencer in new_tracks.items()]
        for person, fencer in current_tracks.items():
            if fencer.last_visible_s == self._t:
                candidates.append(FencerCandidate(person, fencer.evidence + HYSTERESIS))
            elif not any(person.compute_appearance_distance(other) < MAX_REID_DISTANCE for other in new_tracks):
                remaining_fraction = 1 - (self._t - fencer.last_visible_s) / LOST_TRACK_TIMEOUT_S
                candidates.append(FencerCandidate(person, fencer.evidence * remaining_fraction))
        selected = select_fencers(candidates)
        # Keep a pair with a low pair score, as when a flèche leaves the piste, unless there is a replacement.
        if set(selected) - current_tracks.keys() or any(fencer.evidence < 0 for fencer in current_tracks.values()):
            self._assign_sides([(current_tracks | new_tracks)[person] for person in selected])

    def _is_eligible(self, person: Person) -> bool:
        """Reject the spurious skeletons of a blurred lunge, which must neither replace a fencer nor be a second one."""
        visible_fencers = [fencer for fencer in self._sides if fencer and fencer.last_visible_s == self._t]
        if any(compute_iou(person.box, fencer.box) > 0.4 for fencer in visible_fencers):
            return False
        return len(visible_fencers) < 2 or person.confidence >= HIGH_CONFIDENCE

    def _assign_sides(self, selected: list[FencerTrack]) -> None:
        if not selected:
            self._sides = [None, None]
            return
        order: list[FencerTrack | None] = [*sorted(selected, key=lambda fencer: fencer.person.pelvis[0])]
        if len(selected) == 1:
            order = [selected[0], None] if selected[0].person.facing >= 0 else [None, selected[0]]
        elif not all(self._sides):
            # A newly formed pair is assigned by x order.
            self._sides = order
            return
        self._sides = min(
            order,
            order[::-1],
            key=lambda assignment: self._compute_reassignment_cost(assignment) + 0.3 * (assignment != order),
        )

    def _compute_reassignment_cost(self, assignment: list[FencerTrack | None]) -> float:
        """Re-identification cost: the appearance distance between `assignment` and each side's previous fencer."""
        cost = 0.0
        for previous, proposed in zip(self._sides, assignment):
            if not (previous and proposed):
                continue
            if previous is proposed:
                cost -= 10
            else:
                cost += min(previous.person.compute_appearance_distance(proposed.person), 2)
        return cost

    def _swap_crossed_sides(self) -> None:
        left, right = self._sides
        if left and right:
            is_crossed = left.person.pelvis[0] > right.person.pelvis[0]
        else:
            # A lone fencer on guard faces the opponent's side.
            is_crossed = any(
                fencer and fencer.person.stance * fencer.person.facing * direction < 0
                for fencer, direction in ((left, 1), (right, -1))
            )
        if not is_crossed:
            self._last_uncrossed_s = self._t
        elif self._t - self._last_uncrossed_s > MAX_CROSSED_S:
            self._sides.reverse()


def _compute_association_cost(detection: Detection, track: TrackedObject) -> float:
    """Sum 1 - IoU, centroid distance and appearance distance. The last separates fencers who pass each other."""
    person: Person = detection.data
    previous: Person = track.last_detection.data
    extent = (previous.box[2:] - previous.box[:2]).max()
    centroid_distance = np.linalg.norm(detection.points.mean(0) - track.estimate.mean(0)) / extent
    appearance_distance = min(person.compute_appearance_distance(previous), 1)
    return float(1 - compute_iou(person.box, track.estimate.ravel()) + centroid_distance + 0.5 * appearance_distance)
