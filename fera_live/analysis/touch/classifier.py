"""Runs the lamp classifier that `engines/lamps` trains."""

import threading
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from fera_live.analysis.touch.patches import APPEARANCES, PATCH_SIZE
from fera_live.core.types import Array

MODEL_PATH = Path(__file__).parents[2] / "weights/lamps.onnx"
DARK, OBSCURED, WHITE = (APPEARANCES.index(name) for name in ("dark", "obscured", "white"))


@cache
def _load_network(thread_id: int) -> cv2.dnn.Net:
    """One per thread, as a network holds its input. OpenCV is as fast here as OpenVINO, which would add 76 MB."""
    return cv2.dnn.readNetFromONNX(np.fromfile(MODEL_PATH, np.uint8))


def classify_patches(patches: Array, is_overlay: bool) -> Array:
    """From (lamps, 3, size, size, 3) reference, recent and current patches to (lamps, APPEARANCES) probabilities.

    `is_overlay` fills a tenth channel: a hand passes behind an overlay's lamp, but in front of a box's.
    """
    inputs = np.full((len(patches), 10, PATCH_SIZE, PATCH_SIZE), 255 * is_overlay, np.float32)
    inputs[:, :9] = patches.transpose(0, 1, 4, 2, 3).reshape(-1, 9, PATCH_SIZE, PATCH_SIZE)
    network = _load_network(threading.get_ident())
    network.setInput(inputs)
    return network.forward()
