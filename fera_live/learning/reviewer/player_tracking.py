"""Selects the two football players in a contact, and tracks them forwards and backwards from the contact frame."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from fera_live.analysis.pose.detection import DetectFunction
from fera_live.analysis.pose.person import MIN_CONFIDENCE, Person, suppress_duplicates
from fera_live.analysis.pose.stage import EstimateFunction
from fera_live.bus.messages import Frame, Poses
from fera_live.core.geometry import apply_greedy_nms, compute_iou
from fera_live.core.skeleton import JOINT_COUNT
from fera_live.core.types import Array

OFF_CENTRE_WEIGHT = 4.0  # the cost of being half an image from the centre, in body heights of separation
MIN_BOX_SCORE = 0.3
NMS_IOU = 0.4
MAX_CANDIDATES = 4  # boxes whose pose is estimated in each frame
MAX_DISPLACEMENT = 1.5  # between consecutive detections of a player, in box sizes


def find_contact_pair(boxes: Array, width: int, height: int) -> list[Array]:
    """Return up to two `boxes`, left first: the pair that is closest, most similar in height and most central.

    The labels do not locate the contact, so this assumes that the camera is aimed at it.
    """

    def compute_pair_cost(pair: tuple[Array, Array]) -> float:
        centres = np.reshape(pair, (2, 2, 2)).mean(1)
        heights = np.array([box[3] - box[1] for box in pair]).clip(1)
        distance = np.linalg.norm(centres[0] - centres[1]) / heights.mean() + abs(np.log(heights[0] / heights[1]))
        return float(distance + OFF_CENTRE_WEIGHT * np.linalg.norm(2 * centres.mean(0) / (width, height) - 1))

    pair = min(combinations(boxes, 2), key=compute_pair_cost, default=tuple(boxes))
    return sorted(pair, key=lambda box: box[0] + box[2])


def track_players(
    frames: Sequence[Frame], contact_s: float, detect: DetectFunction, estimate: EstimateFunction
) -> list[Poses]:
    """Return poses in the pixel coordinates of `frames`.

    Players often occlude each other, so the detector runs on every frame, and detections are matched to the last boxes.
    """

    def detect_boxes(frame: Frame) -> Array:
        boxes, scores = detect(frame.pixels, np.array([0, 0, *frame.pixels.shape[1::-1]]))
        return np.reshape(apply_greedy_nms(boxes[scores >= MIN_BOX_SCORE], _is_duplicate_box), (-1, 4))

    def track_frames(frames: Iterable[Frame], last_boxes: Array) -> Iterator[Poses]:
        for frame in frames:
            boxes = detect_boxes(frame)
            nearest_boxes = boxes[_compute_box_distances(boxes, last_boxes).min(1).argsort()[:MAX_CANDIDATES]]
            candidates = (Person(*pose, frame.pixels) for pose in estimate(frame.pixels, list(nearest_boxes)))
            people = suppress_duplicates([person for person in candidates if person.confidence >= MIN_CONFIDENCE])
            distances = _compute_box_distances(np.reshape([person.box for person in people], (-1, 4)), last_boxes)
            xy = np.full((2, JOINT_COUNT, 2), np.nan)
            score = np.zeros((2, JOINT_COUNT))
            for person_index, player in zip(*linear_sum_assignment(distances)):
                if distances[person_index, player] < MAX_DISPLACEMENT:
                    person = people[person_index]
                    xy[player] = person.xy
                    score[player] = person.score
                    last_boxes[player] = person.box
            yield Poses(frame.t, xy, score)

    contact_index = int(np.abs([frame.t - contact_s for frame in frames]).argmin())
    height, width = frames[contact_index].pixels.shape[:2]
    full_frame_box = np.array([0, 0, width, height], float)
    pair = find_contact_pair(detect_boxes(frames[contact_index]), width, height) or [full_frame_box]
    # Two colliding players are often detected as one box, which then initializes both tracks.
    last_boxes = np.array([pair[0], pair[-1]])
    before, after = (
        list(track_frames(part, last_boxes.copy())) for part in (frames[contact_index::-1], frames[contact_index:])
    )
    return before[:0:-1] + after


def _is_duplicate_box(box: Array, retained: list[Array]) -> bool:
    return any(compute_iou(box, other) > NMS_IOU for other in retained)


def _compute_box_distances(boxes: Array, last_boxes: Array) -> Array:
    """Return shape (boxes, last boxes): the largest coordinate difference, divided by the last box's longer side."""
    sizes = (last_boxes[:, 2:] - last_boxes[:, :2]).max(1).clip(1)
    return abs(boxes[:, None] - last_boxes).max(2) / sizes
