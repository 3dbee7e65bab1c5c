"""Transforms of a `CroppedClip`: augmentations for training, and corruptions for measuring robustness."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from fera_live.core.skeleton import JOINT_COUNT
from fera_live.learning.reviewer.cropping import CroppedClip

MIRRORED_JOINTS = [0, *(joint + (1 if joint % 2 else -1) for joint in range(1, JOINT_COUNT))]  # swaps left and right


def mirror_clip(clip: CroppedClip) -> CroppedClip:
    """Flip `clip` horizontally, and swap the two people so that index 0 is still the one on the left."""
    return clip._replace(
        crops=clip.crops[:, :, ::-1].copy(),
        joints=clip.joints[:, ::-1][:, :, MIRRORED_JOINTS] * (-1, 1),
        scores=clip.scores[:, ::-1][:, :, MIRRORED_JOINTS],
        crop_positions=clip.crop_positions * (-1, 1),
    )


def add_noise(clip: CroppedClip, rng: np.random.Generator, sigma: float, gain: float = 1) -> CroppedClip:
    """Multiply the pixels by `gain`, and add Gaussian noise with a standard deviation of `sigma` grey levels."""
    noise = sigma * rng.standard_normal(clip.crops.shape, np.float32)
    return clip._replace(crops=(np.float32(gain) * clip.crops + noise).clip(0, 255).astype(np.uint8))


def jitter_lighting(clip: CroppedClip, rng: np.random.Generator) -> CroppedClip:
    return add_noise(clip, rng, rng.exponential(4), rng.uniform(0.7, 1.3))


def add_motion_blur(clip: CroppedClip, rng: np.random.Generator, height_fraction: float) -> CroppedClip:
    """Simulate camera shake with a horizontal or vertical box blur, `height_fraction` of the crop's height long."""
    length = max(2, round(height_fraction * clip.crops.shape[1]))
    kernels = (length, 1), (1, length)
    return clip._replace(crops=np.stack([cv2.blur(crop, kernels[rng.integers(2)]) for crop in clip.crops]))


def reduce_frame_rate(clip: CroppedClip, rng: np.random.Generator, fps: float) -> CroppedClip:
    """Simulate a camera at `fps`, with a random phase, by repeating each sampled frame until the next."""
    frame_indices = np.floor(clip.t * fps + rng.random())
    return CroppedClip(*(rows[frame_indices.searchsorted(frame_indices)] for rows in clip))


CORRUPTIONS: dict[str, Callable[[CroppedClip, np.random.Generator], CroppedClip]] = {
    "noise of 25": partial(add_noise, sigma=25),
    "noise of 50": partial(add_noise, sigma=50),
    "blur of 5%": partial(add_motion_blur, height_fraction=0.05),
    "4 frames a second": partial(reduce_frame_rate, fps=4),
}
