"""Samples augmented training examples from the labelled scenes."""

from collections.abc import Iterable, Mapping, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from engines.builtin.augmentation import (
    PersonInstance,
    blend_images,
    degrade_image,
    get_box_centre,
    paste_person,
    recolour_clothing,
    sample_transform,
    warp_image,
)
from engines.builtin.scenes import LabelledScene, compute_enclosing_box, compute_stature, transform_points
from fera_live.analysis.inference.backend import ImageSize
from fera_live.analysis.pose.networks import CROP_MARGIN, LETTERBOX_VALUE
from fera_live.core.geometry import compute_intersection_area
from fera_live.core.skeleton import ANKLES, BODY, JOINT_COUNT
from fera_live.core.types import Array

POSE_CROP_SIZE = 160
DETECTOR_WINDOW_SIZE = (224, 160)  # the detector's input during training
# Sampling weights by kind of scene. The kinds are the prefixes of the label files: `taught` is pseudo-labelled
# fencing, and `fencers` and `athletes` are human-annotated.
POSE_MIX = {"taught": 0.56, "fencers": 0.17, "athletes": 0.21, "rendered": 0.06}
DETECTOR_MIX = {"taught": 0.86, "fencers": 0.07, "rendered": 0.07}
EMPTY_CROP_FRACTION = 0.05  # negative examples, so that the scores fall when a fencer is lost
MAX_BOXES = 40


def _sample_item[Item](items: Sequence[Item], rng: Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def _sample_mixture[Item](
    items_by_kind: Mapping[str, Sequence[Item]], weights: dict[str, float], rng: Generator
) -> Item:
    return _sample_item(items_by_kind[str(rng.choice(list(weights), p=list(weights.values())))], rng)


def _list_posed_people(scene: LabelledScene) -> list[PersonInstance]:
    return [PersonInstance(scene, index) for index, xy in enumerate(scene.xy) if np.isfinite(xy).any()]


class ExampleSampler:
    def __init__(self, scenes: Mapping[str, Iterable[LabelledScene]]) -> None:
        scenes_by_kind = {kind: list(kind_scenes) for kind, kind_scenes in scenes.items()}
        self.people = {
            kind: [person for scene in kind_scenes for person in _list_posed_people(scene)]
            for kind, kind_scenes in scenes_by_kind.items()
        }
        # DETR can miss a fencer, which would be a false negative. A scene with two posed people has both.
        self.complete_scenes = {
            kind: [scene for scene in kind_scenes if len(_list_posed_people(scene)) >= 2]
            for kind, kind_scenes in scenes_by_kind.items()
        }
        # Empty if the teacher outputs no masks, as with RTMPose.
        self._masked_people = [
            person for kind in ("taught", "fencers") for person in self.people[kind] if person.has_mask
        ]

    def sample_pose_example(self, rng: Generator) -> tuple[Array, Array, Array, Array]:
        """Return a crop, its joints (17, 2) with NaN where unknown, which are known absent (17,), and the stature."""
        size = (POSE_CROP_SIZE, POSE_CROP_SIZE)
        centre = np.full(2, POSE_CROP_SIZE / 2)
        if rng.random() < EMPTY_CROP_FRACTION:
            missing_xy = np.full((JOINT_COUNT, 2), np.nan, np.float32)
            return (
                degrade_image(self._sample_background(size, rng, is_empty=True), rng),
                missing_xy,
                np.ones(JOINT_COUNT, bool),
                np.ones(1),
            )
        person = _sample_mixture(self.people, POSE_MIX, rng)
        use_joint_box = np.isfinite(person.xy[BODY]).all() and rng.random() < 0.7
        box = compute_enclosing_box(person.xy) if use_joint_box else person.box
        jitter_factor = 2.2 if rng.random() < 0.15 else 1  # as when the tracker lags a lunge
        scale = POSE_CROP_SIZE / (CROP_MARGIN * (box[2:] - box[:2]).max()) * np.exp(rng.normal(0, 0.1 * jitter_factor))
        transform = sample_transform(
            get_box_centre(box), scale, centre + rng.normal(0, (7 * jitter_factor, 5 * jitter_factor)), 0.13, rng
        )
        xy = transform_points(person.xy, transform)
        image = self._compose_crop(person, transform, size, rng)
        if rng.random() < 0.15:  # occlusion by a referee, a caption or a post
            corner = rng.integers(0, POSE_CROP_SIZE, 2)
            cv2.rectangle(
                image, (*corner.tolist(), *rng.integers(8, 45, 2).tolist()), rng.integers(0, 200, 3).tolist(), -1
            )
        image = degrade_image(image, rng)
        bottom = POSE_CROP_SIZE
        if rng.random() < 0.06:  # truncation by the bottom edge of the frame
            bottom = int(rng.uniform(0.6, 0.9) * POSE_CROP_SIZE)
            image[bottom:] = 0
        is_absent: Array = np.logical_or.reduce((xy < 0) | (xy >= [POSE_CROP_SIZE, bottom]), axis=1)
        if person.box[3] > 0.98 * len(person.scene.image):
            is_absent[ANKLES] |= np.isnan(xy[ANKLES, 0])
        return (
            image,
            np.where(is_absent[:, None], np.nan, xy).astype(np.float32),
            is_absent,
            np.array([compute_stature(xy)]),
        )

    def _compose_crop(self, person: PersonInstance, transform: Array, size: ImageSize, rng: Generator) -> Array:
        """Crop `person`. One with a mask may get another background, and a second fencer behind them."""
        if not person.has_mask:
            return warp_image(person.scene.image, transform, size)
        foreground, alpha = person.warp_image_and_mask(transform, size)
        image = self._sample_background(size, rng) if rng.random() < 0.5 else foreground
        if rng.random() < 0.3 and self._masked_people:
            other = _sample_item(self._masked_people, rng)
            height = np.ptp(transform_points(person.box.reshape(2, 2), transform)[:, 1]) * rng.uniform(0.55, 1.15)
            position = POSE_CROP_SIZE * np.array(
                [0.5 + rng.choice([-1, 1]) * rng.uniform(0.22, 0.55), rng.normal(0.48, 0.05)]
            )
            other_transform = sample_transform(
                get_box_centre(other.box), height / (other.box[3] - other.box[1]), position, 0.05, rng
            )
            image = paste_person(image, other, other_transform, rng)
        return blend_images(
            image, recolour_clothing(foreground, alpha, transform_points(person.xy, transform), rng), alpha
        )

    def _sample_background(self, size: ImageSize, rng: Generator, is_empty: bool = False) -> Array:
        """Return a random crop with no person near its centre who is large enough to be taken for the subject."""
        while True:
            scene = _sample_item(self.complete_scenes["taught"], rng)
            shape = np.array(scene.image.shape[1::-1])
            side = shape.min() * rng.uniform(0.2, 0.8)
            centre = rng.uniform(side / 2, shape - side / 2)
            large_boxes = scene.boxes[scene.boxes[:, 3] - scene.boxes[:, 1] > (0.3 if is_empty else 0.45) * side]
            is_central = ((large_boxes[:, :2] < centre + 0.3 * side) & (large_boxes[:, 2:] > centre - 0.3 * side)).all(
                1
            )
            if not is_central.any():
                transform = sample_transform(centre, size[0] / side, np.divide(size, 2), 0.05, rng)
                return warp_image(scene.image, transform, size)

    def sample_detector_example(self, rng: Generator) -> tuple[Array, Array, Array]:
        """Return a window of a scene, its boxes zero-padded to (MAX_BOXES, 4), and which are training targets."""
        scene = _sample_mixture(self.complete_scenes, DETECTOR_MIX, rng)
        box = _sample_item(_list_posed_people(scene), rng).box
        shape = np.array(scene.image.shape[1::-1])
        scale = max(
            np.exp(rng.uniform(np.log(28), np.log(150))) / (box[3] - box[1]), DETECTOR_WINDOW_SIZE[0] / shape[0]
        )
        centre = get_box_centre(box) if rng.random() < 0.75 else rng.uniform(0.1, 0.9, 2) * shape
        transform = sample_transform(centre, scale, rng.uniform(0.25, 0.75, 2) * DETECTOR_WINDOW_SIZE, 0.03, rng)
        image = warp_image(scene.image, transform, DETECTOR_WINDOW_SIZE, border=LETTERBOX_VALUE)
        boxes = [_transform_box(other_box, transform) for other_box in scene.boxes]
        is_confident = list(scene.is_confident)
        for _ in range(rng.integers(0, 3) if self._masked_people else 0):
            person = _sample_item(self._masked_people, rng)
            scale = rng.uniform(30, 110) / (person.box[3] - person.box[1])
            transform = sample_transform(
                get_box_centre(person.box), scale, rng.uniform(0.1, 0.9, 2) * DETECTOR_WINDOW_SIZE, 0.03, rng
            )
            image = paste_person(image, person, transform, rng)
            pasted_box = _transform_box(person.box, transform)
            is_confident = [
                was_confident and _compute_covered_fraction(other_box, pasted_box) < 0.5
                for other_box, was_confident in zip(boxes, is_confident)
            ] + [True]
            boxes.append(pasted_box)
        visible_fractions = np.array(
            [_compute_covered_fraction(other_box, np.array([0, 0, *DETECTOR_WINDOW_SIZE])) for other_box in boxes]
        )
        clipped_boxes = np.array(boxes).clip(0, DETECTOR_WINDOW_SIZE * 2)
        heights = (clipped_boxes[:, 3] - clipped_boxes[:, 1]) * (visible_fractions > 0)
        order = np.argsort(-heights)[:MAX_BOXES]
        is_target = (np.array(is_confident) & (visible_fractions > 0.45) & (heights > 18))[order]
        padding_count = MAX_BOXES - len(order)
        return (
            degrade_image(image, rng),
            np.pad(clipped_boxes[order], ((0, padding_count), (0, 0))),
            np.pad(is_target, (0, padding_count)),
        )


def _transform_box(box: Array, transform: Array) -> Array:
    centre = transform_points(get_box_centre(box), transform)
    half_size = np.abs(np.diag(transform)[:2]) * (box[2:] - box[:2]) / 2
    return np.concatenate([centre - half_size, centre + half_size]).astype(np.float32)


def _compute_covered_fraction(box: Array, other: Array) -> float:
    """Return the fraction of the area of `box` that lies inside `other`."""
    return float(compute_intersection_area(box, other) / max((box[2:] - box[:2]).prod(), 1e-6))
