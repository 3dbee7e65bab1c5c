"""Simulated pose-estimation errors. `xy` has shape (frames, 2, 17, 2) in torso lengths; `noise` scales each error."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from fera_live.core.skeleton import JOINT_COUNT, WRISTS
from fera_live.core.types import Array
from fera_live.sources.simulator.kinematics import sample_smooth_noise

# Jitter of each joint relative to the trunk. It is largest for the hands and feet, which blur most.
JITTER_SCALES = np.array([1, 1, 1, 1, 1, 1, 1, 1.5, 1.5, 2, 2, 1, 1, 1.3, 1.3, 1.5, 1.5])[:, None]
# Left-joint indices of the groups that swap together: arms, legs, feet, and all.
SWAP_GROUPS = ([7, 9], [13, 15], [15], list(range(1, JOINT_COUNT, 2)))
FULL_BLUR_SPEED = 10.0  # torso lengths per second


def add_pose_noise(xy: Array, t: Array, rng: np.random.Generator, noise: float) -> Array:
    """Apply all error types. Their magnitudes are sampled per call, to represent different pose models."""
    blurred_xy, lost_mask = apply_motion_blur(xy, t, rng, noise)
    noisy_xy = add_jitter(blurred_xy, t, rng, noise)
    if rng.random() < 0.35:
        noisy_xy = smooth_keypoints(noisy_xy, t, min(noise * rng.uniform(0.03, 0.12), 0.07))
    noisy_xy[lost_mask | sample_occlusion_mask(xy, t, rng, noise)] = np.nan
    return swap_limbs(noisy_xy, t, rng, noise)


def apply_motion_blur(xy: Array, t: Array, rng: np.random.Generator, noise: float) -> tuple[Array, Array]:
    """Displace fast joints along their velocity. Return the new `xy`, and a mask of the joints lost to blur."""
    velocity = np.gradient(xy, t[1] - t[0], axis=0)
    exposure_s = noise * rng.uniform(0.005, 0.03)
    blur = (np.hypot(velocity[..., 0], velocity[..., 1]) / FULL_BLUR_SPEED).clip(max=1)
    lag_s = exposure_s * blur * rng.uniform(-0.5, 2, blur.shape)
    return xy - velocity * lag_s[..., None], rng.random(blur.shape) < 7 * exposure_s * blur**2


def add_jitter(xy: Array, t: Array, rng: np.random.Generator, noise: float) -> Array:
    """Add a constant bias, low-frequency drift, Gaussian jitter and occasional outliers."""
    drift = 0.03 * sample_smooth_noise(rng, t, xy[0].size, (0.3, 4)).reshape(xy.shape)
    jitter = np.where(rng.random((*xy.shape[:3], 1)) < 0.015, 0.25, 0.025) * rng.standard_normal(xy.shape)
    return xy + noise * (rng.normal(0, 0.04, xy.shape[1:]) + JITTER_SCALES * (drift + jitter))


def smooth_keypoints(xy: Array, t: Array, sigma_s: float) -> Array:
    """Apply a temporal Gaussian filter, as some pose pipelines do. It removes jitter and attenuates fast moves."""
    return gaussian_filter1d(xy, sigma_s / (t[1] - t[0]), axis=0, mode="nearest") if sigma_s else xy


def sample_occlusion_mask(xy: Array, t: Array, rng: np.random.Generator, noise: float) -> Array:
    """Return a (frames, 2, 17) mask of missing joints: single-frame dropouts, and long occlusions of the rear arm."""
    dropped = rng.random(xy.shape[:3]) < 0.02 * noise
    for fencer, facing in enumerate((1, -1)):
        rear = int((facing * np.diff(xy[:, fencer, WRISTS, 0])).mean() < 0)
        occluded = sample_interval_mask(t, rng, rate_hz=0.3 * noise * rng.random(), mean_duration_s=1.5)
        dropped[:, fencer, [7 + rear, 9 + rear]] |= occluded[:, None]
    return dropped


def swap_limbs(xy: Array, t: Array, rng: np.random.Generator, noise: float) -> Array:
    """Swap left and right limbs for short intervals, as pose models do in a side view."""
    xy = xy.copy()
    for joints in xy.swapaxes(0, 1):
        for group in SWAP_GROUPS:
            mask = sample_interval_mask(t, rng, rate_hz=0.3 * noise * rng.random(), mean_duration_s=0.2)
            frames, left = np.ix_(mask, np.array(group))
            joints[frames, left], joints[frames, left + 1] = joints[frames, left + 1], joints[frames, left]
    return xy


def sample_interval_mask(t: Array, rng: np.random.Generator, rate_hz: float, mean_duration_s: float) -> Array:
    """Return a mask over `t` of intervals with Poisson-distributed starts and exponential durations."""
    starts = rng.uniform(t[0], t[-1], (rng.poisson(rate_hz * (t[-1] - t[0])), 1))
    ends = starts + rng.exponential(mean_duration_s, starts.shape)
    return np.count_nonzero((starts <= t) & (t < ends), axis=0) > 0
