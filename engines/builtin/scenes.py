"""A labelled image, its file format, and geometry on partly labelled skeletons."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from fera_live.analysis.pose.networks import compute_crop_transform
from fera_live.core.skeleton import ANKLES, HIPS, JOINT_COUNT, KNEES, SHOULDERS
from fera_live.core.types import Array

MASK_SIZE = 128  # the side of a person's mask, which `compute_mask_transform` maps to the image
LIMBS = ([1, 2, 3, 4], [5, 6, 7, 8, 9, 10], [11, 12, 13, 14, 15, 16])  # face, arms, legs: each swaps sides as a group
MIRRORED_JOINTS = np.array([0, *(joint + (1 if joint % 2 else -1) for joint in range(1, JOINT_COUNT))])
NPZ_KEYS = ("pixels", "boxes", "sure", "xy", "outlines")  # the stored names of LabelledScene's fields, in order


class LabelledScene(NamedTuple):
    image: Array
    boxes: Array  # (people, 4)
    is_confident: Array  # (people,), False where a box may not contain a person
    xy: Array  # (people, 17, 2), NaN where unlabelled
    masks: Array  # (people, MASK_SIZE, MASK_SIZE) uint8, all 0 where unknown

    def save_npz(self, path: Path) -> None:
        jpeg = cv2.imencode(".jpg", self.image, [cv2.IMWRITE_JPEG_QUALITY, 97])[1]
        arrays: dict[str, Any] = dict(zip(NPZ_KEYS, self._replace(image=jpeg)))
        np.savez_compressed(path, **arrays)


def load_scenes(directory: Path, kind: str) -> Iterator[LabelledScene]:
    for path in sorted(directory.glob(f"{kind}-*.npz")):
        with np.load(path) as arrays:
            scene = LabelledScene(*(arrays[key] for key in NPZ_KEYS))
        yield scene._replace(image=np.asarray(cv2.imdecode(scene.image, cv2.IMREAD_COLOR)))


def compute_mask_transform(box: Array) -> Array:
    """Return the 3x3 matrix from mask pixels to image pixels, for the person in `box`."""
    left, top, scale = compute_crop_transform(box, (MASK_SIZE, MASK_SIZE))
    return np.array([[scale, 0, left], [0, scale, top], [0, 0, 1]])


def transform_points(xy: Array, matrix: Array) -> Array:
    return xy @ matrix[:2, :2].T + matrix[:2, 2]


def compute_torso_length(xy: Array) -> float:
    """Return the distance from mid-shoulder to mid-hip, or NaN if one of those joints is unlabelled."""
    return float(np.linalg.norm(xy[SHOULDERS].mean(0) - xy[HIPS].mean(0)))


def compute_stature(xy: Array) -> float:
    """Return the shoulder-to-ankle length along the bones. Typical proportions substitute for unlabelled bones."""
    bone_lengths = np.linalg.norm(np.diff([xy[SHOULDERS], xy[HIPS], xy[KNEES], xy[ANKLES]], axis=0), axis=-1)
    is_labelled = np.isfinite(bone_lengths)
    if not is_labelled.any():
        return float("nan")
    proportions = np.array([[0.38] * 2, [0.31] * 2, [0.31] * 2])
    return float(bone_lengths[is_labelled].sum() / proportions[is_labelled].sum())


def compute_enclosing_box(xy: Array) -> Array:
    joints = xy[np.isfinite(xy[:, 0])]
    return np.concatenate([joints.min(0), joints.max(0)]) + compute_stature(xy) * np.array([-0.08, -0.12, 0.08, 0.08])


def align_limb_sides(xy: Array, reference: Array) -> Array:
    """Return `xy`, with left and right swapped in each group of LIMBS where that brings it closer to `reference`."""
    xy = xy.copy()
    for limb in LIMBS:
        direct_distance, swapped_distance = (
            np.nansum(np.hypot(*(xy[order] - reference[limb]).T)) for order in (limb, MIRRORED_JOINTS[limb])
        )
        if swapped_distance < direct_distance:
            xy[limb] = xy[MIRRORED_JOINTS[limb]]
    return xy
