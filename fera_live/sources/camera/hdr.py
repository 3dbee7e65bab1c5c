"""Tone-maps HDR to SDR with lookup tables. Without that, lamps are too desaturated to detect.

FFmpeg's own tone mapping takes seconds to initialize, and is too slow for a high frame rate.
"""

from functools import cache

import cv2
import numpy as np

from fera_live.core.types import Array

# Transfer characteristics, as code points of ITU-T H.273.
PQ = 16
HLG = 18
WHITE_NITS = 203  # BT.2408's reference white
LINEAR_WHITE = 2**13  # reference white in uint16 linear light, with headroom for highlights
KNEE = 0.7  # highlights are compressed above this fraction of reference white
GAMMA = 2.4
BT2020_TO_BT709 = np.array([[1.1187, -0.1006, -0.0181], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5877, 1.6605]])  # BGR


def tone_map_to_sdr(image: Array, transfer: int) -> Array:
    """Convert a uint8 BGR `image` from BT.2100 to BT.709. Return it unchanged unless `transfer` is PQ or HLG."""
    if transfer not in (PQ, HLG):
        return image
    linear_image: Array = cv2.transform(cv2.LUT(image, _build_linearization_table(transfer)), BT2020_TO_BT709)
    return _build_tone_curve_table().take(linear_image)


@cache
def _build_linearization_table(transfer: int) -> Array:
    """Return the table from a uint8 signal to uint16 linear light, by BT.2100's EOTF for `transfer`."""
    signal = np.linspace(0, 1, 256)
    if transfer == HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    else:
        root = signal ** (1 / 78.84375)
        nits = 10_000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    return (nits / WHITE_NITS * LINEAR_WHITE).round().clip(0, 2**16 - 1).astype(np.uint16)


@cache
def _build_tone_curve_table() -> Array:
    """Return the table from uint16 linear light to uint8 SDR. The soft knee preserves detail in white jackets."""
    linear = np.arange(2**16) / LINEAR_WHITE
    excess = (linear - KNEE).clip(0)
    compressed = linear - excess + (1 - KNEE) * excess / (1 - KNEE + excess)
    return (255 * compressed ** (1 / GAMMA)).round().astype(np.uint8)
