"""Per-step features of one fencer: FERA's 101 (section 4.3), then velocity along the piste and opponent distance."""

import numpy as np

from fera_live.analysis.moves.body import JOINT_NAMES
from fera_live.analysis.moves.motion import JOINT_COLUMNS, VELOCITY_COLUMN, is_visible
from fera_live.core.types import Array

DISTANCE_JOINTS = (
    ("sword_wrist", "rear_wrist"),
    ("front_ankle", "rear_ankle"),
    ("sword_shoulder", "rear_shoulder"),
    ("front_hip", "rear_hip"),
    ("front_knee", "rear_knee"),
    ("sword_elbow", "rear_elbow"),
    ("sword_wrist", "front_hip"),
    ("sword_elbow", "front_hip"),
    ("sword_wrist", "front_ankle"),
    ("front_hip", "front_ankle"),
    ("rear_hip", "rear_ankle"),
)
ANGLE_JOINTS = (
    ("sword_shoulder", "sword_elbow", "sword_wrist"),
    ("rear_shoulder", "rear_elbow", "rear_wrist"),
    ("front_hip", "front_knee", "front_ankle"),
    ("rear_hip", "rear_knee", "rear_ankle"),
)
FEATURE_COUNT = 103

_DISTANCE_INDICES, _ANGLE_INDICES = (
    np.vectorize(JOINT_NAMES.index)(table).T for table in (DISTANCE_JOINTS, ANGLE_JOINTS)
)


def compute_features(motion: Array) -> Array:
    """Map `motion`, shape (fencers, steps, 26), to features, shape (fencers, steps, 103). Missing steps are all 0."""
    # With points as complex numbers, magnitude and angle are one vectorized operation each.
    joints = np.ascontiguousarray(motion[..., JOINT_COLUMNS], np.float32).view(np.complex64)
    centroid = joints.mean(-1, keepdims=True)
    upper_limbs, lower_limbs = (joints[..., _ANGLE_INDICES[end]] - joints[..., _ANGLE_INDICES[1]] for end in (0, 2))
    spine = joints[..., 0:1] + joints[..., 1:2] - joints[..., 6:7] - joints[..., 7:8]
    arms = joints[..., 4:6] - joints[..., 0:2]
    arm_lengths = abs(arms)
    arm_directions = _normalize_vectors(arms)
    parts = [
        _to_xy(joints),
        _to_xy(centroid),
        abs(joints[..., _DISTANCE_INDICES[0]] - joints[..., _DISTANCE_INDICES[1]]),
        abs(np.angle(upper_limbs * lower_limbs.conj())),
        _to_xy(_normalize_vectors(spine).conj()),  # sine and cosine of the spine's angle from vertical
        *(
            part
            for arm in (slice(0, 1), slice(1, 2))
            for part in (arm_lengths[..., arm], _to_xy(arm_directions[..., arm]))
        ),
        *_compute_derivatives(_to_xy(joints)),
        *_compute_derivatives(_to_xy(centroid)),
        motion[..., VELOCITY_COLUMN:],
    ]
    features = np.concatenate(parts, -1, dtype=np.float32)
    features[~is_visible(motion)] = 0
    # The derivatives are undefined for the first steps after a fencer becomes visible.
    features[np.isnan(features)] = 0
    return features


def _to_xy(points: Array) -> Array:
    return np.ascontiguousarray(points).view(np.float32)


def _normalize_vectors(vectors: Array) -> Array:
    return vectors * (1 / np.maximum(abs(vectors), 1e-6))


def _compute_derivatives(positions: Array) -> tuple[Array, Array]:
    """Return the first and second backward differences along axis 1, padded with NaN."""
    velocity, acceleration = np.full((2, *positions.shape), np.nan, np.float32)
    velocity[:, 1:] = positions[:, 1:] - positions[:, :-1]
    acceleration[:, 1:] = velocity[:, 1:] - velocity[:, :-1]
    return velocity, acceleration
