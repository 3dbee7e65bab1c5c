"""A fixture on a real photograph, as a camera would film it."""

from collections.abc import Collection, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from engines.lamps.drawing import Shape, blur_image, sample_choice, sample_hue, sample_log_uniform
from engines.lamps.fixtures import LampFixture, OverlayFixture, ScoringBoxFixture
from engines.lamps.occluders import Occluder
from fera_live.core.types import Array

CONDITIONS = ("pale", "hand", "body", "glare", "lighting", "distractors", "bump", "pan")


class LampScene:
    """Time 0 is the touch, and every event happens within a second or so of it."""

    def __init__(
        self, rng: Generator, photos: Sequence[Array], shape: Shape, is_overlay: bool, conditions: Collection[str]
    ) -> None:
        """`photos` are the background, and a source of textures."""
        self._rng = rng
        self.shape = shape
        self.is_overlay = is_overlay
        self._conditions = conditions
        self.fixture: LampFixture = (OverlayFixture if is_overlay else ScoringBoxFixture)(rng, shape)
        self._photo, self._texture_photo = photos
        self._zoom = max(np.divide(shape, self._photo.shape[:2])) * rng.uniform(1, 1.4)
        # An overlay is often drawn higher on the photo than its foot, so that it lies over the piste.
        self._photo_origin = np.array([0, -rng.uniform(0.15, 0.45) * shape[0] * is_overlay])
        self._pallor = rng.uniform(0.6, 0.9) * ("pale" in conditions), rng.uniform(185, 240)
        self._event_s = rng.uniform(-0.9, 0.4)
        self._ramp_s = sample_choice(rng, {0.01: 1, 0.3: 1})
        self._gain = sample_log_uniform(rng, 0.45, 2.1) * rng.uniform(0.88, 1.12, 3) if "lighting" in conditions else 1
        self._glare = self._sample_glare(rng)
        self._pan_velocity = rng.normal(0, (0.15, 0.03) if is_overlay else (0.04, 0.012)) * shape[1]
        self._pan_velocity *= "pan" in conditions
        self._bump = rng.uniform(-0.03, 0.03, 2) * shape[1] * ("bump" in conditions)
        self._noise = rng.uniform(0, 4)
        self._softness = rng.uniform(0.2, 0.5 if is_overlay else 1.0)
        self._behind: list[Occluder] = []
        self._in_front: list[Occluder] = []
        for kind in sorted({"hand", "body"}.intersection(conditions)):
            self.add_occluder(kind, is_in_front=not is_overlay)
        if "distractors" in conditions:
            for _ in range(rng.integers(1, 4)):
                self.add_occluder(sample_choice(rng, {"stripe": 1, "blob": 1}), is_in_front=False)
            self.add_occluder("blade", is_in_front=not is_overlay)

    def add_occluder(self, kind: str, is_in_front: bool, spread_s: float = 1.0, speed_factor: float = 1.0) -> None:
        """It crosses one of the lamps within `spread_s` of the touch."""
        rng = self._rng
        box = self.fixture.boxes[self._rng.integers(4)]
        centre = rng.uniform(box[:2], box[2:]) + self.fixture.origin
        size = self.shape[0] * sample_log_uniform(rng, 0.02, 0.1)
        if kind == "caption":
            centre = (box[:2] + box[2:]) / 2 + self.fixture.origin
            size = np.ptp(box[::2]) * rng.uniform(0.55, 0.7)
        speed = speed_factor * self.shape[1] * sample_log_uniform(rng, 0.08, 0.6)
        occluder = Occluder(rng, kind, self._texture_photo, centre, size, rng.uniform(-spread_s, spread_s), speed)
        (self._in_front if is_in_front else self._behind).append(occluder)

    def _sample_glare(self, rng: Generator) -> tuple[Array, float, Array]:
        """Return the centre, radius and BGR colour of a glare. Venues also light the floor in a lamp's colour."""
        centre = rng.uniform(0, self.fixture.shape[::-1]) + self.fixture.origin
        colour = sample_choice(rng, {"white": 3, "red": self.is_overlay, "green": self.is_overlay})
        return centre, self.shape[0] * rng.uniform(0.12, 0.6), sample_hue(rng, colour) * rng.uniform(40, 130)

    def get_camera_shift(self, t: float) -> Array:
        return self._pan_velocity * t + self._bump * np.clip((t - self._event_s) / 0.06, 0, 1)

    def render_frame(
        self, t: float, levels: Array, is_full_frame: bool, has_fixture: bool = True
    ) -> tuple[Array, Array]:
        """Return the uint8 image, and the fraction of each lamp that is covered.

        Unless `is_full_frame`, the image is the fixture's canvas, which follows a box as the camera moves.
        """
        fixture = self.fixture
        origin = np.zeros(2) if is_full_frame else np.array(fixture.origin, float)
        image = self._render_background(t, origin, self.shape if is_full_frame else fixture.shape)
        x, y = (fixture.origin - origin).astype(int)
        window = np.s_[y : y + fixture.shape[0], x : x + fixture.shape[1]]
        if self.is_overlay:
            self._apply_lighting(image, t)
            self._apply_glare(image, t, origin)
            np.clip(image, 0, 255, image)
        if has_fixture:
            fixture.draw_unlit(image[window])
        visibility = np.ones(fixture.shape, np.float32)
        for occluder in self._in_front:
            visibility *= 1 - occluder.draw_on_canvas(image, t, origin)[window]
        if not self.is_overlay:
            self._apply_lighting(image, t)
        if has_fixture:
            fixture.draw_lamps(image[window], levels, visibility)
        if not self.is_overlay:
            self._apply_glare(image, t, origin)
            image = self._apply_camera(image, t, is_full_frame)
        covered = [1 - np.vdot(mask, visibility) / mask.sum() if self._in_front else 0 for mask in fixture.lamp_masks]
        return blur_image(image, self._softness).clip(0, 255).astype(np.uint8), np.array(covered)

    def _render_background(self, t: float, origin: Array, shape: Shape) -> Array:
        x, y = self.get_camera_shift(t) * self.is_overlay - self._photo_origin - origin
        transform = np.array([[self._zoom, 0, x], [0, self._zoom, y]])
        image = cv2.warpAffine(self._photo, transform, shape[::-1], borderMode=cv2.BORDER_REFLECT).astype(np.float32)
        weight, level = self._pallor
        if weight:
            image = image * np.float32(1 - weight) + np.float32(weight * level)
        for occluder in self._behind:
            occluder.draw_on_canvas(image, t, origin)
        return image

    def _get_event_progress(self, t: float) -> float:
        return float(np.clip((t - self._event_s) / self._ramp_s, 0, 1))

    def _apply_lighting(self, image: Array, t: float) -> None:
        if "lighting" in self._conditions:
            image *= np.float32(self._gain ** self._get_event_progress(t))

    def _apply_glare(self, image: Array, t: float, origin: Array) -> None:
        if "glare" in self._conditions and (progress := self._get_event_progress(t)):
            centre, radius, colour = self._glare
            across, down = (
                np.exp(-(((np.arange(length) - middle) / radius) ** 2)).astype(np.float32)
                for length, middle in zip(image.shape[1::-1], centre - origin)
            )
            image += np.outer(down, across)[..., None] * np.float32(progress * colour)

    def _apply_camera(self, image: Array, t: float, is_full_frame: bool) -> Array:
        """Motion blur over a 1/60 s exposure, the camera's shift, and sensor noise."""
        smear = np.abs(self.get_camera_shift(t) - self.get_camera_shift(t - 1 / 60))
        image = cv2.blur(image, (2 * (smear // 2).astype(int) + 1).tolist())
        if is_full_frame:
            transform = np.column_stack([np.eye(2), self.get_camera_shift(t)])
            image = cv2.warpAffine(image, transform, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)
        return image + np.float32(self._noise) * self._rng.standard_normal((*image.shape[:2], 1), np.float32)

    def sample_marked_regions(self) -> Array:
        """Each lamp's region as a user might mark it: (4, 4) in the pixels of the fixture's canvas."""
        rng = self._rng
        boxes = self.fixture.boxes
        sizes = boxes[:, 2:] - boxes[:, :2]
        centres = (boxes[:, 2:] + boxes[:, :2]) / 2
        is_long = (sizes[:, :1] > 4 * sizes[:, 1:]) & np.array([True, False])
        scale = np.where(is_long, rng.uniform(0.6, 1.05), np.exp(rng.normal(0.05, 0.18, 2)).clip(0.65, 1.6))
        if isinstance(self.fixture, OverlayFixture) and self.fixture.style == "glow":
            scale = np.maximum(scale, 1)
        centres = centres + sizes * rng.normal(0, 0.07, (4, 2)).clip(-0.15, 0.15) * np.where(is_long, 0.3, 1)
        return np.hstack([centres - sizes * scale / 2, centres + sizes * scale / 2])
