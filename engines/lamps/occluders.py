"""Things that move past the lamps: in front of a box, and in front of or behind an overlay."""

import cv2
import numpy as np
from numpy.random import Generator

from engines.lamps.drawing import (
    Shape,
    blend_layer,
    blur_image,
    draw_mask,
    draw_stroke,
    sample_choice,
    sample_hue,
    sample_log_uniform,
)
from fera_live.core.types import Array


class Occluder:
    """It moves in a straight line, and is at `centre` at `crossing_s`. Lengths are pixels, and `size` is a hand's."""

    def __init__(
        self, rng: Generator, kind: str, photo: Array, centre: Array, size: float, crossing_s: float, speed: float
    ) -> None:
        self._kind = kind
        self._centre = centre
        self._size = size
        self._crossing_s = crossing_s
        heading = rng.normal(0, 0.3) + np.pi * rng.integers(2) if kind != "stripe" else rng.uniform(0, 2 * np.pi)
        self._velocity = speed * np.array([np.cos(heading), np.sin(heading)])
        self._angle = rng.normal(0, 0.06) if kind == "stripe" and rng.random() < 0.6 else rng.uniform(0, 2 * np.pi)
        self._aspect = sample_log_uniform(rng, 1, 6)
        self._softness = rng.uniform(0.3, 0.08 * size + 0.4)
        x, y = (rng.integers(side - 24) for side in photo.shape[1::-1])
        crop = photo[y : y + 24 : 2, x : x + 24 : 2].astype(np.float32)
        shading = (1 + (crop.mean(2, keepdims=True) - crop.mean()) / 255 * rng.uniform(0, 1)) * self._sample_colour(rng)
        self._texture = crop if kind == "body" and rng.random() < 0.25 else shading.astype(np.float32)
        if kind == "caption":
            self._texture[:] = self._texture[0, 0]
            self._softness = 0

    def _sample_colour(self, rng: Generator) -> Array:
        skin = np.array([rng.uniform(0.35, 0.75), 0, 1]) * rng.uniform(70, 250)
        skin[1] = skin[0] + (skin[2] - skin[0]) * rng.uniform(0.1, 0.5)
        white = rng.uniform(150, 255) * sample_hue(rng, "white")
        dark = rng.uniform(0, 70) + rng.uniform(0, 15, 3)
        bright = rng.uniform(110, 255) * sample_hue(rng, sample_choice(rng, {"red": 3, "green": 2, "white": 2}))
        grey = rng.uniform(70, 170) * sample_hue(rng, "white")
        weights = {
            "hand": (7, 2, 0.5, 0.3, 0.5),
            "body": (0.5, 5, 2, 1, 2),
            "blade": (0, 1, 0, 0, 1),
            "caption": (1, 0.5, 2, 0, 3),
        }.get(self._kind, (0, 0, 0, 1, 0))
        return (skin, white, dark, bright, grey)[sample_choice(rng, dict(enumerate(weights)))]

    def draw_on_canvas(self, canvas: Array, t: float, origin: Array) -> Array:
        """Draw onto a canvas whose top left corner is at `origin`, and return the mask."""
        shape = canvas.shape[:2]
        centre = self._centre - origin + self._velocity * (t - self._crossing_s)
        mask = self._draw_silhouette(shape, centre)
        x, y, width, height = cv2.boundingRect((mask > 0).view(np.uint8))
        if width:
            window = np.s_[max(0, y - 4) : y + height + 4, max(0, x - 4) : x + width + 4]
            mask[window] = blur_image(mask[window], self._softness)
            blend_layer(canvas[window], cv2.resize(self._texture, mask[window].shape[::-1]), mask[window])
        return mask

    def _draw_silhouette(self, shape: Shape, centre: Array) -> Array:
        size = self._size
        mask = np.zeros(shape, np.uint8)
        along = size * np.array([np.cos(self._angle), np.sin(self._angle)])
        match self._kind:
            case "caption":
                return draw_mask(shape, np.tile(centre, 2) + size * np.array([-self._aspect, -1, self._aspect, 1]))
            case "hand":
                draw_stroke(mask, centre, centre + 4 * along, 0.65 * size)
                draw_stroke(mask, centre, centre + 0.2 * along, size)
                for spread in (-0.6, -0.2, 0.2, 0.6):
                    draw_stroke(mask, centre, centre - along + spread * along[::-1] * (1, -1), 0.2 * size)
            case "body":
                draw_stroke(mask, centre, centre + np.array([0.1 * along[0], 12 * size]), 3.5 * size)
                draw_stroke(mask, centre, centre + 5 * along, size)
            case "blade":
                draw_stroke(mask, centre - 5 * along, centre + 5 * along, 0.08 * size)
            case "stripe":
                draw_stroke(mask, centre - 60 * along, centre + 60 * along, size / self._aspect * 2)
            case _:
                draw_stroke(mask, centre, centre + along * (self._aspect - 1) / 2, size)
        return mask.astype(np.float32) / 255
