"""Per-fencer motion features that predict priority, as time series."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from fera_live.analysis.moves.body import JOINT_NAMES
from fera_live.analysis.moves.motion import DISTANCE_COLUMN, JOINT_COLUMNS, VELOCITY_COLUMN, is_visible
from fera_live.core.types import Array

SPEED_LIMITS = -8.0, 10.0  # torso lengths per second; values outside this range are tracking errors


class MotionFeatures(NamedTuple):
    """Each field has shape (..., 2, steps), in torso lengths, with x towards the opponent."""

    speed: Array
    hand_x: Array  # relative to the pelvis
    hand_y: Array
    stance_width: Array
    front_foot_x: Array
    pelvis_height: Array
    distance: Array
    arm_extension: Array  # horizontal shoulder-to-wrist distance over arm length, at most 1


def compute_motion_features(motion: Array) -> MotionFeatures:
    """Compute features from `motion`, shape (2, steps, columns).

    While a fencer is not visible, the speed is 0 and the other features are interpolated linearly.
    """
    joints = dict(zip(JOINT_NAMES, np.moveaxis(motion[..., JOINT_COLUMNS].reshape(2, -1, len(JOINT_NAMES), 2), 2, 0)))
    shoulder, elbow, wrist = (joints[f"sword_{name}"] for name in ("shoulder", "elbow", "wrist"))
    front = joints["front_ankle"]
    rear = joints["rear_ankle"]
    arm_length = np.linalg.norm(elbow - shoulder, axis=-1) + np.linalg.norm(wrist - elbow, axis=-1)
    posture = (
        *np.moveaxis(wrist, -1, 0),
        (front - rear)[..., 0],
        front[..., 0],
        (front + rear)[..., 1] / 2,
        motion[..., DISTANCE_COLUMN],
        (wrist - shoulder)[..., 0] / np.maximum(arm_length, 1e-3),
    )
    is_visible_mask = is_visible(motion)
    *body, arm_extension = (_interpolate_gaps(series, is_visible_mask) for series in posture)
    speed = np.where(is_visible_mask, motion[..., VELOCITY_COLUMN].clip(*SPEED_LIMITS), 0)
    return MotionFeatures(speed, *body, gaussian_filter1d(arm_extension, 1.2, axis=-1))  # type: ignore[call-arg]


def _interpolate_gaps(series: Array, is_visible_mask: Array) -> Array:
    steps = np.arange(series.shape[-1])
    return np.array(
        [
            np.interp(steps, steps[mask], row[mask]) if mask.any() else 0.0 * steps
            for row, mask in zip(series, is_visible_mask)
        ]
    )
