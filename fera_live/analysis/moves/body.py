"""Normalizes both fencers' skeletons: facing right, with the origin at the pelvis, in units of torso length.

Pose models swap left and right limbs in a side view, and fencers may be left-handed, so each left-right pair
of joints is ordered by x instead: the joint nearer the opponent comes first.
"""

from typing import NamedTuple

import numpy as np

from fera_live.core.skeleton import BODY
from fera_live.core.types import Array

JOINT_NAMES = (
    *("sword_shoulder", "rear_shoulder", "sword_elbow", "rear_elbow", "sword_wrist", "rear_wrist"),
    *("front_hip", "rear_hip", "front_knee", "rear_knee", "front_ankle", "rear_ankle"),
)
# Initial value of a joint that has not been visible yet, shape (6 pairs, front and rear, x and y).
ON_GUARD_POSE = np.array(
    [
        [[0.30, -1.00], [-0.15, -1.00]],
        [[0.60, -0.55], [-0.40, -0.55]],
        [[1.05, -0.60], [-0.35, -0.15]],
        [[0.13, 0.00], [-0.13, 0.00]],
        [[0.60, 0.65], [-0.40, 0.72]],
        [[0.65, 1.45], [-0.65, 1.45]],
    ]
)
FACING = np.array([1.0, -1.0])  # the sign of "towards the opponent" along x, for the left and the right fencer
SHOULDER_PAIR, HIP_PAIR = 0, 3
MAX_JOINT_DISTANCE = 4.0  # torso lengths from the pelvis; larger coordinates are outliers, and are clipped
MAX_DROPOUT_S = 0.2  # a missing fencer's last pose is held for this long


class NormalizedBodies(NamedTuple):
    """Both fencers in one frame. All of a missing fencer's values are NaN."""

    joints: Array  # (2, 12, 2)
    pelvis_x: Array  # (2,) position along the piste in the track's unit, compensated for camera pan
    torso: Array  # (2,) in the track's unit


class BodyNormalizer:
    """Converts each frame's keypoints to `NormalizedBodies`. A missing joint keeps its last pelvis-relative value."""

    def __init__(self) -> None:
        self._pairs = np.stack([ON_GUARD_POSE, ON_GUARD_POSE])
        self._pelvis_x_and_torso = np.full((2, 2), np.nan)
        self._last_visible_s = np.full(2, -np.inf)

    def normalize_poses(self, t: float, xy: Array, camera_x: float) -> NormalizedBodies:
        """Normalize the keypoints `xy`, shape (2, 17, 2), of the frame at `t` seconds."""
        for fencer, facing in enumerate(FACING):
            pairs = xy[fencer, BODY].reshape(6, 2, 2) * np.array([facing, 1.0])
            pairs = np.where((pairs[:, :1, :1] < pairs[:, 1:, :1]), pairs[:, ::-1], pairs)
            shoulders = _fill_missing_partner(pairs[SHOULDER_PAIR])
            hips = _fill_missing_partner(pairs[HIP_PAIR])
            torso = np.hypot(*(shoulders - hips).T).mean()
            if torso > 0:
                pelvis = hips.mean(0)
                self._pairs[fencer] = _impute_missing_joints((pairs - pelvis) / torso, self._pairs[fencer])
                self._pelvis_x_and_torso[fencer] = facing * pelvis[0] + camera_x, torso
                self._last_visible_s[fencer] = t
        visibility_mask = np.where(t - self._last_visible_s <= MAX_DROPOUT_S, 1.0, np.nan)
        pelvis_x, torso = self._pelvis_x_and_torso.T * visibility_mask
        return NormalizedBodies(self._pairs.reshape(2, 12, 2) * visibility_mask[:, None, None], pelvis_x, torso)


def _fill_missing_partner(pair: Array) -> Array:
    """Replace a NaN joint with the other of its pair. In a side view both shoulders, or both hips, nearly coincide."""
    return np.where(np.isnan(pair), pair[::-1], pair)


def _impute_missing_joints(pairs: Array, previous_pairs: Array) -> Array:
    """Fill the NaN joints of `pairs`, shape (6, 2, 2), from `previous_pairs`."""
    is_missing = np.isnan(pairs.sum(2))
    if is_missing.any():
        # An incomplete pair cannot be ordered by x, so its visible joint takes the nearer of the previous two slots.
        unswapped_cost = np.nansum((pairs - previous_pairs) ** 2, (1, 2))
        swapped_cost = np.nansum((pairs[:, ::-1] - previous_pairs) ** 2, (1, 2))
        pairs = np.where((is_missing.any(1) & (swapped_cost < unswapped_cost))[:, None, None], pairs[:, ::-1], pairs)
        pairs = np.where(np.isnan(pairs), previous_pairs, pairs)
    return pairs.clip(-MAX_JOINT_DISTANCE, MAX_JOINT_DISTANCE)
