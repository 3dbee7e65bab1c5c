"""Projects a simulated bout through a pinhole camera, and adds pose-estimation noise."""

from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from fera_live.bus.messages import Poses
from fera_live.core.skeleton import HIPS, JOINT_COUNT
from fera_live.core.types import Array
from fera_live.sources.simulator.bout import SimulatedBout
from fera_live.sources.simulator.kinematics import sample_smooth_noise
from fera_live.sources.simulator.pose_noise import add_pose_noise

FRAME_SIZE = (1280, 720)
NEAR_PLANE_M = 0.1


class SimulatedCamera(NamedTuple):
    """A pinhole camera that faces the piste's centre at a pan of 0. Units are metres and radians."""

    distance: float = 8.0
    height: float = 1.7
    yaw: float = 0.0
    roll: float = 0.0
    view_width: float = 10.0  # length of piste in the frame
    follow_gain: float = 0.0  # 0 is a fixed camera, and 1 keeps the fencers centred
    lag_s: float = 0.4  # time constant of the pan

    @classmethod
    def sample_random(cls, rng: np.random.Generator) -> Self:
        placement = rng.uniform(6, 14), rng.uniform(1, 4), rng.normal(0, 0.2), rng.normal(0, 0.04)
        return cls(*placement, follow_gain=rng.uniform(0.6, 1) * (rng.random() < 0.6), lag_s=rng.uniform(0.2, 0.8))

    @property
    def focal_length(self) -> float:
        return FRAME_SIZE[0] * self.distance / self.view_width

    def compute_pan_angles(self, bout: SimulatedBout) -> Array:
        """Return the pan angle of each frame, in radians, positive to the right."""
        midpoint_x = np.interp(bout.t - self.lag_s / 2, bout.t, bout.joints[:, :, HIPS, 0].mean((1, 2)))
        target_x = self.follow_gain * gaussian_filter1d(
            midpoint_x, self.lag_s / (bout.t[1] - bout.t[0]), mode="nearest"
        )
        return np.arctan2(target_x * np.cos(self.yaw), self.distance - target_x * np.sin(self.yaw))

    def project_points(self, points: Array, pan: float | Array = 0.0) -> Array:
        """Project `points`, shape (..., 3) in metres, to pixels, shape (..., 2). `pan` broadcasts over the points."""
        target = np.array([0, 1.2, 0])
        eye = np.array([self.distance * np.sin(self.yaw), self.height, self.distance * np.cos(self.yaw)])
        forward = (target - eye) / np.linalg.norm(target - eye)
        right = np.cross(forward, [np.sin(self.roll), np.cos(self.roll), 0])
        right /= np.linalg.norm(right)
        x, y, z = np.moveaxis(points - eye, -1, 0)
        rotated = np.stack([x * np.cos(pan) + z * np.sin(pan), y, z * np.cos(pan) - x * np.sin(pan)], -1)
        camera_points = rotated @ np.stack([right, np.cross(forward, right), forward], 1)
        normalized_xy = camera_points[..., :2] / camera_points[..., 2:].clip(NEAR_PLANE_M)
        return normalized_xy * self.focal_length + np.divide(FRAME_SIZE, 2)


def simulate_poses(bout: SimulatedBout, camera: SimulatedCamera, rng: np.random.Generator, noise: float) -> list[Poses]:
    """Return one noisy `Poses` per frame. A `noise` of 0 is exact, and 1 corresponds to low-quality video."""
    pan_angles = camera.compute_pan_angles(bout)
    torso_pixels = 0.5 * FRAME_SIZE[0] / camera.view_width
    exact_xy = camera.project_points(bout.joints[:, :, :JOINT_COUNT], pan_angles[:, None, None])
    xy = (torso_pixels * add_pose_noise(exact_xy / torso_pixels, bout.t, rng, noise)).astype(np.float32)
    # A real `camera_x` is estimated from background motion, so it has a scale error and drift.
    camera_x = camera.focal_length * pan_angles * (1 + noise * rng.uniform(-0.25, 0.25))
    camera_x += (
        noise * torso_pixels * (0.05 + 0.05 * camera.follow_gain) * sample_smooth_noise(rng, bout.t, 1, (0.1, 1))[:, 0]
    )
    score = np.isfinite(xy[..., 0]).astype(np.float32)
    return list(map(Poses, bout.t.tolist(), xy, score, camera_x.tolist()))
