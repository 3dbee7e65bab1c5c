"""A fencer's motion: one row of 26 columns per resampled step, NaN while the fencer is not visible.

The columns are x and y of 12 normalized joints, the velocity towards the opponent, and the distance to the opponent.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from fera_live.analysis.moves.body import FACING, BodyNormalizer, NormalizedBodies
from fera_live.analysis.moves.resampling import RATE_HZ, Resampler
from fera_live.bus.messages import Poses
from fera_live.core.skeleton import BODY
from fera_live.core.types import Array

JOINT_COLUMNS = slice(0, 24)
VELOCITY_COLUMN = 24
DISTANCE_COLUMN = 25
COLUMN_COUNT = 26
MAX_DISTANCE = 12.0  # torso lengths, about 6 m; also the distance to a missing opponent
MAX_SPEED = 25.0  # torso lengths per second; a higher speed is a video cut or an identity switch, and becomes 0
TORSO_SMOOTHING = 0.1  # EMA weight of the newest torso length, which alone is too noisy to scale piste distances by


class MotionStream:
    """Converts a stream of `Poses` to motion rows at `RATE_HZ`."""

    def __init__(self) -> None:
        self._normalizer = BodyNormalizer()
        self._resampler = Resampler()
        self._step: int | None = None
        self._pelvis_x = self._torso = np.full(2, np.nan)

    def push_poses(self, poses: Poses) -> Iterator[tuple[int, Array]]:
        """Yield the index and the rows, shape (2, 26), of each step since the previous frame."""
        normalized = self._normalizer.normalize_poses(poses.t, poses.xy, poses.camera_x)
        for step, bodies in self._resampler.push_frame(poses.t, normalized):
            if self._step != step - 1:
                self._pelvis_x = self._torso = np.full(2, np.nan)
            self._step = step
            columns = [bodies.joints.reshape(2, -1), self._compute_velocity_and_distance(bodies)]
            yield step, np.concatenate(columns, 1, dtype=np.float32)

    def _compute_velocity_and_distance(self, bodies: NormalizedBodies) -> Array:
        smoothed = self._torso + TORSO_SMOOTHING * (bodies.torso - self._torso)
        self._torso = np.where(np.isnan(smoothed), bodies.torso, smoothed)
        velocity = FACING * (bodies.pelvis_x - self._pelvis_x) * RATE_HZ / self._torso
        self._pelvis_x = bodies.pelvis_x
        distance = np.fmin((bodies.pelvis_x[1] - bodies.pelvis_x[0]) / self._torso, MAX_DISTANCE)
        return np.stack(
            [np.where(np.abs(velocity) <= MAX_SPEED, velocity, 0.0), np.maximum(distance, -MAX_DISTANCE)], 1
        )


def iterate_motion_steps(poses: Iterable[Poses]) -> Iterator[tuple[int, Array]]:
    stream = MotionStream()
    return (step for frame in poses for step in stream.push_poses(frame))


def compute_motion(poses: Iterable[Poses]) -> Array:
    """Return the motion of a whole track from time 0, shape (2, steps, 26)."""
    steps = dict(iterate_motion_steps(poses))
    motion = np.full((2, max(steps, default=0) + 1, COLUMN_COUNT), np.nan, np.float32)
    for step, rows in steps.items():
        motion[:, step] = rows
    return motion


def compute_keypoint_confidence(poses: Poses) -> tuple[float, ...]:
    """Return each fencer's mean score over the body keypoints."""
    return tuple(poses.score[:, BODY].mean(1).tolist())


def is_visible(motion: Array) -> Array:
    return np.isfinite(motion[..., 0])
