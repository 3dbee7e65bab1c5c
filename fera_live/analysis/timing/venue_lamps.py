"""Detects the onset of a red or green lamp in the filmed scene: on the box, a repeater or a mask.

Frames are aligned to cancel the camera's pan. A lamp is a patch whose chroma then rises within two frames and persists.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np

from fera_live.core.types import Array

Colour = Literal["red", "green"]

SAMPLE_WIDTH = 320  # pixels; at this width a box's lamp is at least 2 pixels wide
MIN_UNLIT_S = 0.15  # a patch must be in view for this long before its onset
MAX_UNLIT_S = 0.5  # the length of the baseline before the onset
HOLD_S = 0.16  # a patch must stay lit for this long
# Its median chroma over PERSIST_S must be at least MIN_PERSISTENCE times its chroma at the onset.
PERSIST_S = 0.5
MIN_PERSISTENCE = 0.6
MIN_STEP = 45  # a pixel counts if its chroma, from 0 to 255, rises by more than this
MIN_MASS = 250  # the minimum of VenueLampOnset.mass
MIN_SHOT_CORRELATION = 0.7  # between consecutive frames, at 16x9 pixels; a lower value is a cut
# Dilation kernels, which tolerate misalignment.
LIT_KERNEL = np.ones((3, 3), np.uint8)
UNLIT_KERNEL = np.ones((7, 7), np.uint8)


class ChromaSample(NamedTuple):
    """The downscaled uint8 maps of one frame."""

    t: float
    grey: Array  # (height, SAMPLE_WIDTH); the green channel
    chroma: dict[Colour, Array]  # (height, SAMPLE_WIDTH); the excess of that channel over the others
    thumbnail: Array  # BGR, at an eighth of that size


class VenueLampOnset(NamedTuple):
    unlit_s: float  # the time of the last frame in which the patch was unlit
    mass: float  # the sum, over the patch's pixels, of the chroma rise in excess of MIN_STEP
    y: float  # of the patch's centre, as a fraction of the frame's height


def sample_frame(t: float, frame_image: Array) -> ChromaSample:
    size = SAMPLE_WIDTH, max(16, round(SAMPLE_WIDTH * frame_image.shape[0] / frame_image.shape[1]))
    # Two halvings average every pixel of a 720p frame, in a fraction of the time that INTER_AREA takes.
    image = cv2.resize(cv2.resize(frame_image, (2 * size[0], 2 * size[1])), size)
    blue, green, red = cv2.split(image)
    blue = cv2.convertScaleAbs(blue, alpha=0.7)  # cameras record green LEDs as turquoise, and red ones as pink
    chroma: dict[Colour, Array] = {
        "red": cv2.subtract(red, cv2.max(green, blue)),
        "green": cv2.subtract(green, cv2.max(red, blue)),
    }
    return ChromaSample(t, green, chroma, image[::8, ::8].copy())


def select_shot(samples: Sequence[ChromaSample], t: float) -> Sequence[ChromaSample]:
    """Return the samples between the cuts around time `t`. At a cut, every coloured area would be a false onset."""
    tiles = [cv2.resize(sample.grey, (16, 9), interpolation=cv2.INTER_AREA) for sample in samples]
    cuts = [
        index
        for index in range(1, len(samples))
        if samples[index].grey.shape != samples[index - 1].grey.shape
        or cv2.matchTemplate(tiles[index - 1], tiles[index], cv2.TM_CCOEFF_NORMED).item() < MIN_SHOT_CORRELATION
    ]
    start = max((index for index in cuts if samples[index].t <= t), default=0)
    return samples[start : min((index for index in cuts if samples[index].t > t), default=None)]


def track_camera(samples: Sequence[ChromaSample]) -> Array:
    """Return the background's displacement since the first sample, in pixels, with shape (samples, 2)."""
    height = len(samples[0].grey)
    greys = [sample.grey[height // 12 : height * 3 // 4] for sample in samples]  # the rows that no overlay covers
    steps = np.zeros((len(samples), 2))
    corners = None
    for index in range(1, len(samples)):
        if corners is None or index % 6 == 0:
            corners = cv2.goodFeaturesToTrack(greys[index - 1], 40, 0.01, 14)
        if corners is not None:
            moved_corners, is_tracked, _ = cv2.calcOpticalFlowPyrLK(
                greys[index - 1], greys[index], corners, corners.copy(), winSize=(11, 11), maxLevel=2
            )
            if is_tracked.any():
                steps[index] = np.median((moved_corners - corners)[is_tracked == 1], 0)
            corners = moved_corners[is_tracked.ravel() == 1] if is_tracked.any() else None
    return steps.cumsum(0)


def find_onsets(samples: Sequence[ChromaSample], displacements: Array, colour: Colour) -> Iterator[VenueLampOnset]:
    """Yield each patch that lights in `colour`. One lamp can be yielded for two consecutive frames."""
    times = np.array([sample.t for sample in samples])
    shifts = np.round(np.median(displacements, 0) - displacements)
    chromas = np.array([sample.chroma[colour] for sample in samples])
    # Subtract what is fixed in the frame, such as an overlay's flags, which would appear to move after alignment.
    static = cv2.dilate(chromas.min(0), LIT_KERNEL)
    maps = np.array(
        [_translate_image(cv2.subtract(chroma, static), shift, 0) for chroma, shift in zip(chromas, shifts)]
    )
    lit = np.array([cv2.dilate(chroma, LIT_KERNEL) for chroma in maps])
    for index, t in enumerate(times):
        start, recent, end = np.searchsorted(times, [t - MAX_UNLIT_S, t - MIN_UNLIT_S, t + HOLD_S - 1e-3])
        if recent == 0 or end == len(samples) or start >= index - 1:
            continue
        # The baseline omits the frame before `index`, which may be half lit. Pixels that were out of view are 255.
        unlit = maps[start : index - 1].max(0) | _translate_image(np.zeros_like(static), shifts[recent - 1], 255)
        steps = cv2.subtract(lit[index : end + 1].min(0), cv2.dilate(unlit, UNLIT_KERNEL))
        steps = np.maximum(steps, MIN_STEP) - MIN_STEP
        for rows, columns in _find_patches(steps):
            patch = steps[rows, columns]
            levels = lit[:, rows, columns][:, patch > 0].mean(1)
            if np.median(levels[index:][times[index:] < t + PERSIST_S]) >= MIN_PERSISTENCE * levels[index]:
                is_half_lit = levels[index - 1] - levels[index - 2] > (levels[index] - levels[index - 2]) / 3
                y = ((rows.start + rows.stop) / 2 - shifts[index, 1]) / len(steps)
                yield VenueLampOnset(float(times[index - 1 - is_half_lit]), float(patch.sum()), float(y))


def _translate_image(image: Array, shift: Array, border: int) -> Array:
    matrix = np.column_stack([np.eye(2), shift])
    return cv2.warpAffine(image, matrix, image.shape[::-1], flags=cv2.INTER_NEAREST, borderValue=(border,))


def _find_patches(steps: Array) -> Iterator[tuple[slice, slice]]:
    """Yield the row and column slices of each connected region of `steps` whose sum is at least `MIN_MASS`."""
    if steps.sum() >= MIN_MASS:
        for contour in cv2.findContours(cv2.dilate(steps, UNLIT_KERNEL), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            x, y, width, height = cv2.boundingRect(contour)
            if steps[y : y + height, x : x + width].sum() >= MIN_MASS:
                yield slice(y, y + height), slice(x, x + width)
