"""Random colours and anti-aliased masks. Images are float32 BGR in 0..255, and masks are float32 in 0..1."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from fera_live.core.types import Array

Shape = tuple[int, int]  # height, width
SUBPIXEL_BITS = 4


def sample_choice[Item](rng: Generator, weights: dict[Item, float]) -> Item:
    probabilities = np.array(list(weights.values()))
    return list(weights)[rng.choice(len(weights), p=probabilities / probabilities.sum())]


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_hue(rng: Generator, colour: str) -> Array:
    """A lamp's BGR with its strongest channel at 1. Green LEDs film as anything from lime to cyan."""
    low = rng.random(3) ** 2
    if colour == "red":
        return np.array([0.35 * low[0], 0.3 * low[1], 1], np.float32)
    if colour == "green":
        return np.array([0.72 * low[0], 1, 0.62 * low[2] * (1 - low[0] / 2)], np.float32)
    warmth = rng.normal(0, 0.05)
    return np.array([min(1, 1 - warmth), 1 - abs(warmth) / 2, min(1, 1 + warmth)], np.float32)


def draw_mask(shape: Shape, box: Array, is_round: bool = False) -> Array:
    """The rectangle x1, y1, x2, y2, or the ellipse inside it."""
    x1, y1, x2, y2 = box
    rows, columns = np.arange(shape[0], dtype=np.float32)[:, None], np.arange(shape[1], dtype=np.float32)
    if is_round:
        radius = np.hypot((2 * columns + 1 - x1 - x2) / (x2 - x1), (2 * rows + 1 - y1 - y2) / (y2 - y1))
        return ((1 - radius) * min(x2 - x1, y2 - y1) / 2 + 0.5).clip(0, 1).astype(np.float32)
    across = (np.minimum(columns + 1, x2) - np.maximum(columns, x1)).clip(0, 1).astype(np.float32)
    return (np.minimum(rows + 1, y2) - np.maximum(rows, y1)).clip(0, 1).astype(np.float32) * across


def draw_text(rng: Generator, shape: Shape, box: Array, alphabet: str = string.ascii_uppercase + "   ") -> Array:
    """Random characters that fill `box`."""
    x1, y1, x2, y2 = box
    count = int(np.clip((x2 - x1) / (y2 - y1) * 1.3, 1, 24))
    text = "".join(rng.choice(list(alphabet), count)) + str(rng.choice(list(alphabet.strip())))
    thickness = 2
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.7, thickness)
    glyphs = np.zeros((height + 2, width + 2), np.uint8)
    cv2.putText(glyphs, text, (1, height), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, thickness, cv2.LINE_AA)
    size = max(1, round(x2 - x1)), max(1, round(y2 - y1))
    scaled = cv2.resize(glyphs, size, interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    return cv2.warpAffine(scaled, np.array([[1.0, 0, x1], [0, 1, y1]]), shape[::-1])


def draw_stroke(mask: Array, start: Array, end: Array, width: float) -> None:
    """Add a line with round ends to a uint8 mask."""
    first, last = np.rint(np.array([start, end]) * 2**SUBPIXEL_BITS).astype(int).tolist()
    cv2.line(mask, first, last, 255, max(1, round(width)), cv2.LINE_AA, SUBPIXEL_BITS)


def blend_layer(image: Array, foreground: Array | float, mask: Array) -> None:
    """Composite a colour, or an image of the same shape, onto `image` in place."""
    x, y, width, height = cv2.boundingRect((mask > 0.003).view(np.uint8))
    window = np.s_[y : y + height, x : x + width]
    source = foreground[window] if isinstance(foreground, np.ndarray) and foreground.ndim == 3 else foreground
    image[window] += (source - image[window]) * mask[window][..., None]


def blur_image(image: Array, sigma: float) -> Array:
    kernel_size = 2 * round(2 * sigma) + 1
    return cv2.GaussianBlur(image, (kernel_size, kernel_size), sigma)
