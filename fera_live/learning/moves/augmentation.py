"""Data augmentation for batches of motion: FERA's four transforms (section 4.4), plus domain randomization."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from fera_live.analysis.moves.motion import DISTANCE_COLUMN, JOINT_COLUMNS, MAX_DISTANCE, VELOCITY_COLUMN
from fera_live.analysis.moves.resampling import RATE_HZ
from fera_live.analysis.moves.windows import CONTEXT_STEPS
from fera_live.core.types import Array

KNOT_STEPS = 16  # the spacing of the time warp's knots
MAX_PAN_ERROR = 1.2  # torso lengths per second: the largest standard deviation of the added velocity noise


class MotionAugmentation(NamedTuple):
    jitter: int = 2  # the largest time offset at a knot, in steps
    noise: float = 0.2  # in standard deviations of each feature; for a joint position, about FERA's 0.05
    rotation: float = 0.05  # the largest angle, in radians
    scale: float = 0.05  # the largest relative change in size
    # Not in FERA. A few real clips must generalize to every body shape, tempo, pose model and opponent.
    domain_randomization: float = 1.0

    def sample_time_warp(self, rng: np.random.Generator, sample_count: int) -> Array:
        """Return the warped positions of each sample's steps and of its end, in steps from the sample's centre.

        The shape is (sample_count, CONTEXT_STEPS + 1), and each row is increasing.
        """
        steps = np.arange(CONTEXT_STEPS + 1)
        knots = np.arange(0, CONTEXT_STEPS + 1, KNOT_STEPS)
        interpolation_weights = (1 - abs(steps - knots[:, None]) / KNOT_STEPS).clip(0)
        offsets = rng.integers(-self.jitter, self.jitter + 1, (sample_count, len(knots))) @ interpolation_weights
        tempo = np.exp(self.domain_randomization * rng.normal(0, 0.08, (sample_count, 1)))
        return tempo * (steps - CONTEXT_STEPS // 2) + offsets

    def augment_motion(self, rng: np.random.Generator, motion: Array) -> None:
        """Apply the spatial transforms in place to `motion`, shape (samples, CONTEXT_STEPS, 26)."""
        sample_count = len(motion)

        def sample_normal(deviation: float, *shape: int) -> Array:
            return self.domain_randomization * rng.normal(0, deviation, (sample_count, 1, *shape))

        xy = motion[..., JOINT_COLUMNS] + sample_normal(0.05, 24)
        joints = xy[..., 0::2] * np.exp(sample_normal(0.08, 1)) + 1j * xy[..., 1::2]
        angle = rng.uniform(-self.rotation, self.rotation, (sample_count, 1, 1))
        scale_offset = rng.uniform(-self.scale, self.scale, (sample_count, 1, 1))
        motion[..., JOINT_COLUMNS] = (joints * np.exp(1j * angle) * (1 + scale_offset)).view(float)
        motion[..., VELOCITY_COLUMN] *= np.exp(sample_normal(0.06))
        if self.domain_randomization:
            _add_pan_error(rng, motion)
            _randomize_distance(rng, motion)


def _add_pan_error(rng: np.random.Generator, motion: Array) -> None:
    """Add smooth noise to the velocity, like uncompensated camera pan, so that steps are also learnt from the legs."""
    drift = gaussian_filter1d(rng.standard_normal(motion.shape[:2]), 4)
    motion[..., VELOCITY_COLUMN] += MAX_PAN_ERROR * drift / drift.std() * rng.uniform(-1, 1, (len(motion), 1)).clip(0)


def _randomize_distance(rng: np.random.Generator, motion: Array) -> None:
    """Randomize the opponent distance in half of the samples.

    Real labelled clips mostly show one fencer, so a large distance would otherwise be a spurious cue for their moves.
    """
    sample_count = len(motion)
    is_alone = (motion[..., DISTANCE_COLUMN] >= MAX_DISTANCE).all(1, keepdims=True)
    closing_speed = np.nan_to_num(motion[..., VELOCITY_COLUMN]) * rng.random((sample_count, 1))
    closing_speed += rng.normal(0, 1, (sample_count, 1))
    closed_distance = closing_speed.cumsum(1) / RATE_HZ
    synthetic = rng.uniform(2, 8, (sample_count, 1)) + closed_distance.max(1, keepdims=True) - closed_distance
    shifted = motion[..., DISTANCE_COLUMN] + rng.exponential(1.5, (sample_count, 1))
    randomized = np.where(is_alone, synthetic, shifted).clip(max=MAX_DISTANCE)
    motion[..., DISTANCE_COLUMN] = np.where(
        rng.random((sample_count, 1)) < 0.5, randomized, motion[..., DISTANCE_COLUMN]
    )
