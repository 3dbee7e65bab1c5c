"""The lamp classifier's input: each region and its surroundings, resampled to one small square."""

from typing import Literal, get_args

import cv2
import numpy as np

from fera_live.core.types import Array

# The classifier's outputs, in order. `obscured` is anything that is neither a lit lamp nor a visible dark one.
Appearance = Literal["dark", "red", "green", "white", "obscured"]
APPEARANCES: tuple[Appearance, ...] = get_args(Appearance)

PATCH_SIZE = 24  # the region fills the central half of each axis
CORE = np.s_[8:16, 8:16]  # the middle of the region, in a patch
OVERSAMPLING = 2
MIN_MARGIN = 0.012  # as a fraction of the frame's height, so that a thin bar has context too


class PatchSampler:
    def __init__(self, boxes: Array, frame_height: int) -> None:
        """`boxes` is (regions, 4): x1, y1, x2, y2 in pixels."""
        grids = []
        for x1, y1, x2, y2 in boxes:
            margin = max(min(x2 - x1, y2 - y1), MIN_MARGIN * frame_height)
            columns = _get_coordinates(x1, x2, max(margin, 0.15 * (x2 - x1)))
            grids.append(np.stack(np.meshgrid(columns, _get_coordinates(y1, y2, margin)), -1))
        self._grid = np.concatenate(grids).astype(np.float32)

    def sample_patches(self, image: Array, shift: tuple[float, ...] = (0, 0)) -> Array:
        """Return (regions, PATCH_SIZE, PATCH_SIZE, 3) uint8, with every region moved by `shift` pixels."""
        grid = cv2.add(self._grid, (*shift, 0, 0)) if any(shift) else self._grid
        samples = cv2.remap(image, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        patches = cv2.resize(samples, None, fx=1 / OVERSAMPLING, fy=1 / OVERSAMPLING, interpolation=cv2.INTER_AREA)
        return patches.reshape(-1, PATCH_SIZE, PATCH_SIZE, 3)


def _get_coordinates(start: float, end: float, margin: float) -> Array:
    count = PATCH_SIZE * OVERSAMPLING
    fractions = (np.arange(count) + 0.5) / count
    return np.interp(fractions, (0, 0.25, 0.75, 1), (start - margin, start, end, end + margin)) - 0.5
