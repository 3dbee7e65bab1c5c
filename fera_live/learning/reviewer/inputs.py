"""Builds the inputs of the appearance, motion and skeleton branches from a cropped clip."""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from fera_live.core.types import Array
from fera_live.learning.reviewer.config import FPS, ReviewerPreset
from fera_live.learning.reviewer.cropping import CroppedClip

MAX_SPEED = 3.0  # crop heights per second; flow and joint velocities are clipped to it
JOINT_FEATURE_COUNT = 7


class BranchInputs(NamedTuple):
    images: Array  # (steps, height, width, 3) RGB, uint8
    flow: Array  # (steps, height, width, 2) since the previous step, int8, where 127 is `MAX_SPEED`
    skeletons: Array  # (steps, 34, JOINT_FEATURE_COUNT), all 0 for a missing joint; the last feature is the score


def build_branch_inputs(clip: CroppedClip, preset: ReviewerPreset) -> BranchInputs:
    step_s = preset.stride / FPS
    return BranchInputs(
        clip.crops[..., ::-1].copy(),
        _compute_flow(clip.crops, step_s, preset),
        _compute_skeleton_features(clip, step_s),
    )


def _compute_flow(crops: Array, step_s: float, preset: ReviewerPreset) -> Array:
    """Return dense optical flow minus its spatial median, which removes the motion of the camera and of the crop."""
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    grey_images = [cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY) for crop in crops]
    height, width = grey_images[0].shape
    size = width // preset.flow_downscale, height // preset.flow_downscale
    fields = (solver.calc(current, previous, None) for previous, current in pairwise(grey_images))  # type: ignore[call-overload]
    flow = -np.stack([cv2.resize(field, size, interpolation=cv2.INTER_AREA) for field in fields])
    flow -= np.median(flow[:, ::4, ::4], (1, 2), keepdims=True)
    flow = (flow * 127 / (MAX_SPEED * height * step_s)).clip(-127, 127).round().astype(np.int8)
    return np.concatenate([flow[:1], flow])


def _compute_skeleton_features(clip: CroppedClip, step_s: float) -> Array:
    """Return each joint's position in the crop and relative to the body's centroid, its world velocity and score."""
    joints = clip.joints
    scores = clip.scores[..., None]
    centres = np.nansum(joints * scores, 2, keepdims=True) / scores.sum(2, keepdims=True).clip(1e-6)
    velocity = np.gradient(joints + clip.crop_positions[:, None, None], step_s, axis=0).clip(-MAX_SPEED, MAX_SPEED)
    features = np.concatenate([joints, 4 * (joints - centres), velocity, scores], -1)
    return np.nan_to_num(features * (scores > 0)).reshape(len(joints), -1, JOINT_FEATURE_COUNT).astype(np.float32)
