"""Pseudo-labels the training venues: `python -m engines.builtin.label DATA TEACHER LABELS`.

A scene whose file already exists in LABELS is skipped, so an interrupted run resumes.
"""

import os
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
from rich.progress import track

from engines.builtin import sources
from engines.builtin.scenes import (
    MASK_SIZE,
    MIRRORED_JOINTS,
    LabelledScene,
    align_limb_sides,
    compute_enclosing_box,
    compute_mask_transform,
    compute_stature,
    transform_points,
)
from engines.builtin.teachers import DetrDetector, PoseTeacher, TeacherPrediction, load_pose_teacher
from engines.builtin.venues import is_training_group
from fera_live.core.process import create_process_pool
from fera_live.core.skeleton import BODY, BONES, JOINT_COUNT
from fera_live.core.types import Array

# Thresholds on DETR's probability. A box between the two is neither a positive nor a negative example.
MIN_PROBABILITY = 0.3
CONFIDENT_PROBABILITY = 0.85
MAX_PEOPLE = 3  # only the tallest people of a scene are posed
MIN_PERSON_HEIGHT = 64  # pixels
# Consistency tolerances for a joint, as fractions of the stature.
MAX_FLIP_DISTANCE = 0.06  # from its position in the mirrored image
MAX_TEMPORAL_DISTANCE = 0.07  # from its mean position in the adjacent frames
# Of the 12 limb joints.
MIN_JOINTS = 7
MIN_MASK_JOINTS = 10
EMPTY_LABEL = np.full((JOINT_COUNT, 2), np.nan), np.zeros((MASK_SIZE, MASK_SIZE), np.uint8)

_get_teacher = cache(load_pose_teacher)
_get_detector = cache(DetrDetector)


def pseudo_label_person(
    teacher: PoseTeacher, image: Array, box: Array, neighbours: Sequence[Array] = ()
) -> tuple[Array, Array]:
    """Return the joints (17, 2) and the mask of the person in `box`.

    A joint is NaN unless it is consistent under a horizontal flip and with the adjacent frames, `neighbours`.
    """
    roi = teacher.compute_roi(image, box)
    prediction = teacher.predict_pose(image, roi)
    size = compute_stature(prediction.xy)
    if np.isnan(size):
        return EMPTY_LABEL
    mirror = np.array([[-1, 0, image.shape[1] - 1], [0, 1, 0]])
    flipped_prediction = teacher.predict_pose(cv2.flip(image, 1), transform_points(roi, mirror))
    flipped = align_limb_sides(transform_points(flipped_prediction.xy, mirror)[MIRRORED_JOINTS], prediction.xy)
    xy = (prediction.xy + flipped) / 2
    is_consistent = _is_within_distance(prediction.xy, flipped, MAX_FLIP_DISTANCE * size)
    if neighbours and is_consistent[BODY].sum() >= MIN_JOINTS:
        neighbour_mean = np.mean([align_limb_sides(teacher.predict_pose(other, roi).xy, xy) for other in neighbours], 0)
        is_consistent &= _is_within_distance(xy, neighbour_mean, MAX_TEMPORAL_DISTANCE * size)
    # A joint outside the box belongs to another person, or is an extrapolation of an occluded one.
    is_consistent &= ((xy > box[:2] - 0.06 * size) & (xy < box[2:] + 0.06 * size)).all(1)
    xy = np.where(is_consistent[:, None], xy, np.nan)
    if is_consistent[BODY].sum() < MIN_JOINTS or np.isnan(compute_stature(xy)):
        return EMPTY_LABEL
    return xy, _extract_mask(prediction, xy, box)


def _is_within_distance(a: Array, b: Array, max_distance: float) -> Array:
    return np.linalg.norm(a - b, axis=1) < max_distance


def _extract_mask(prediction: TeacherPrediction, xy: Array, box: Array) -> Array:
    """Return the teacher's mask if its joints match `xy`, with the bones drawn in, as it often misses a thin limb."""
    size = compute_stature(xy)
    if (
        prediction.mask is None
        or _is_within_distance(align_limb_sides(prediction.xy, xy), xy, 0.15 * size)[BODY].sum() < MIN_MASK_JOINTS
    ):
        return EMPTY_LABEL[1]
    bones = xy[np.array(BONES)]
    bones = bones[np.isfinite(bones).all((1, 2))].round().astype(np.int32)
    mask = cv2.polylines(prediction.mask, list(bones), False, 255, max(1, round(0.07 * size)))
    return cv2.warpAffine(
        mask, compute_mask_transform(box)[:2], (MASK_SIZE, MASK_SIZE), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )


def _pseudo_label_scene(teacher: PoseTeacher, image: Array, neighbours: Sequence[Array] = ()) -> LabelledScene:
    boxes, probabilities = _get_detector()(image)
    is_detected = probabilities > MIN_PROBABILITY
    boxes = boxes[is_detected]
    is_confident = probabilities[is_detected] > CONFIDENT_PROBABILITY
    heights = (boxes[:, 3] - boxes[:, 1]) * is_confident
    posed_indices = [index for index in np.argsort(-heights)[:MAX_PEOPLE] if heights[index] >= MIN_PERSON_HEIGHT]
    xy, masks = (np.repeat(empty[None], len(boxes), 0) for empty in EMPTY_LABEL)
    for index in posed_indices:
        xy[index], masks[index] = pseudo_label_person(teacher, image, boxes[index], neighbours)
    return LabelledScene(image, boxes, is_confident, xy, masks)


def _build_annotated_scene(teacher: PoseTeacher, image: Array, skeletons: Array, needs_masks: bool) -> LabelledScene:
    """Use the human-annotated `skeletons`, (people, 17, 2). The teacher supplies only the masks, if `needs_masks`."""
    skeletons = skeletons[[compute_stature(xy) > 0 for xy in skeletons]]
    boxes = np.array([compute_enclosing_box(xy) for xy in skeletons])
    masks = [
        _extract_mask(teacher.predict_pose(image, teacher.compute_roi(image, box)), xy, box)
        if needs_masks
        else EMPTY_LABEL[1]
        for xy, box in zip(skeletons, boxes)
    ]
    return LabelledScene(image, boxes, np.ones(len(boxes), bool), skeletons, np.array(masks))


def _label_source(teacher_path: Path, labels_directory: Path, job: tuple[str, Path | sources.AnnotatedStill]) -> None:
    kind, source = job
    if isinstance(source, Path):
        for index, (before, image, after) in enumerate(sources.sample_frame_triples(source)):
            path = labels_directory / f"{kind}-{source.stem}-{index:03}.npz"
            if not path.exists():
                _pseudo_label_scene(_get_teacher(teacher_path), image, (before, after)).save_npz(path)
        return
    path = labels_directory / f"{kind}-{source.path.stem}.npz"
    if not path.exists():
        create_scene = (
            partial(_build_annotated_scene, skeletons=source.xy, needs_masks=kind == "fencers")
            if len(source.xy)
            else _pseudo_label_scene
        )
        create_scene(_get_teacher(teacher_path), source.read_image()).save_npz(path)


def main(
    data_directory: Annotated[Path, typer.Argument(metavar="DATA")],
    teacher_path: Annotated[Path, typer.Argument(metavar="TEACHER")],
    labels_directory: Annotated[Path, typer.Argument(metavar="LABELS")],
) -> None:
    """TEACHER is pose_landmark_heavy.tflite, or an RTMPose as ONNX."""
    labels_directory.mkdir(parents=True, exist_ok=True)
    fencing_stills = [
        still for still in sources.load_stills(data_directory, "fencing") if is_training_group(still.group)
    ]
    jobs: list[tuple[str, Path | sources.AnnotatedStill]] = [
        *(("taught", clip) for clip in sources.list_clips(data_directory) if is_training_group(clip.stem)),
        *(("fencers" if len(still.xy) else "taught", still) for still in fencing_stills),
        *(("athletes", still) for still in sources.load_stills(data_directory, "people")),
    ]
    with create_process_pool(os.cpu_count() or 1) as pool:
        for _ in track(pool.map(partial(_label_source, teacher_path, labels_directory), jobs), "Labelling", len(jobs)):
            pass


if __name__ == "__main__":
    typer.run(main)
