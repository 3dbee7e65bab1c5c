"""Geometric, photometric and copy-paste augmentation, to generalise from few venues. Images are uint8 BGR."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from engines.builtin.scenes import LabelledScene, compute_mask_transform, transform_points
from fera_live.analysis.inference.backend import ImageSize
from fera_live.core.types import Array


class PersonInstance(NamedTuple):
    """A reference to one person in a scene."""

    scene: LabelledScene
    person_index: int

    @property
    def box(self) -> Array:
        return self.scene.boxes[self.person_index]

    @property
    def xy(self) -> Array:
        return self.scene.xy[self.person_index]

    @property
    def has_mask(self) -> bool:
        return bool(self.scene.masks[self.person_index].any())

    def warp_image_and_mask(self, transform: Array, size: ImageSize) -> tuple[Array, Array]:
        """Return the scene's image warped by the 3x3 `transform`, and this person's alpha mask in 0..1."""
        alpha = warp_image(self.scene.masks[self.person_index], transform @ compute_mask_transform(self.box), size)
        return warp_image(self.scene.image, transform, size), alpha.astype(np.float32) / 255


def sample_transform(centre: Array, scale: float, target: Array, angle_std: float, rng: Generator) -> Array:
    """Return a 3x3 affine matrix that maps `centre` to `target`, with a random stretch, rotation and mirroring."""
    stretch = np.exp(rng.normal(0, 0.06))
    angle = rng.normal(0, angle_std)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    transform = np.eye(3)
    transform[:2, :2] = scale * rotation * [stretch * (-1 if rng.random() < 0.5 else 1), 1 / stretch]
    transform[:2, 2] = target - transform[:2, :2] @ centre
    return transform


def warp_image(image: Array, transform: Array, size: ImageSize, border: int = 0) -> Array:
    return cv2.warpAffine(image, transform[:2], size, borderValue=(border,) * 3)


def get_box_centre(box: Array) -> Array:
    return (box[:2] + box[2:]) / 2


def blend_images(canvas: Array, image: Array, alpha: Array) -> Array:
    return cv2.blendLinear(image, canvas, alpha, 1 - alpha)


def recolour_clothing(image: Array, alpha: Array, xy: Array, rng: Generator) -> Array:
    """With probability 0.22 darken and tint the jacket, and with 0.08 the whole person, to resemble a coach."""
    torso_corners = xy[[5, 6, 12, 11]]
    random_value = rng.random()
    if random_value > 0.3 or np.isnan(torso_corners).any():
        return image
    if random_value > 0.08:
        jacket = np.zeros(alpha.shape, np.uint8)
        corners = cv2.convexHull(torso_corners.astype(np.int32))
        cv2.fillConvexPoly(jacket, corners, 1)
        alpha = alpha * cv2.polylines(jacket, [corners], True, 1, max(1, round(0.4 * np.ptp(torso_corners[:, 1]))))
    channel_gains = rng.uniform(0.1, 0.6) * np.exp(rng.normal(0, 0.25, 3))
    return blend_images(image, cv2.transform(image, np.diag(channel_gains)), alpha)


def paste_person(canvas: Array, person: PersonInstance, transform: Array, rng: Generator) -> Array:
    image, alpha = person.warp_image_and_mask(transform, (canvas.shape[1], len(canvas)))
    return blend_images(canvas, recolour_clothing(image, alpha, transform_points(person.xy, transform), rng), alpha)


def degrade_image(image: Array, rng: Generator) -> Array:
    """Apply random motion blur, downscaling, colour and gamma shifts, noise and JPEG compression."""
    size = image.shape[1], len(image)
    if rng.random() < 0.3:
        image = cv2.blur(image, (int(rng.integers(1, size[0] // 45 + 2)) * 2 + 1, 1))
    if rng.random() < 0.3:
        scale = rng.uniform(0.35, 0.8)
        image = cv2.resize(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), size)
    saturation = rng.uniform(0.2, 1.4)
    colour_matrix = saturation * np.eye(3) + (1 - saturation) / 3
    if rng.random() < 0.2:
        colour_matrix = colour_matrix[::-1].copy()  # swaps red and blue
    image = cv2.transform(image, colour_matrix)
    gain = np.exp(rng.normal(-0.05, 0.2) + rng.normal(0, 0.07, 3))
    lookup_table = np.linspace(0, 1, 256)[:, None, None] ** np.exp(rng.normal(0, 0.25)) * gain + rng.uniform(-0.04, 0.1)
    image = cv2.LUT(image, (255 * lookup_table.clip(0, 1)).astype(np.uint8))
    if rng.random() < 0.15:
        image = cv2.add(image, rng.integers(0, rng.integers(4, 24), image.shape, np.uint8))
    if rng.random() < 0.2:
        jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(20, 70))])[1]
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return image
