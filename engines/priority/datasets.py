"""Datasets of stacked motion features, cropped so that each touch is at index `STEPS_BEFORE_TOUCH`."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d, median_filter

from fera_live.analysis.moves.body import FACING
from fera_live.analysis.moves.motion import compute_motion, is_visible
from fera_live.analysis.moves.resampling import RATE_HZ
from fera_live.analysis.referee.evidence import get_lamp_step
from fera_live.analysis.referee.motion_ensemble import stack_features
from fera_live.analysis.referee.motion_features import SPEED_LIMITS, MotionFeatures, compute_motion_features
from fera_live.core.fencing import PRIORITIES
from fera_live.core.types import Array
from fera_live.sources.simulator.phrase_scripts import ALL_SCRIPTS
from fera_live.sources.simulator.random_bouts import sample_random_bout

STEPS_BEFORE_TOUCH, STEPS_AFTER_TOUCH = 70, 20
FPS = 30
TORSO_M = 0.5
WRISTS = slice(2, 4)
HIPS = slice(4, 6)
ANKLES = slice(8, 10)
MAX_JUMP_M = 1.0  # between consecutive frames; a larger jump is a tracking failure
TOUCH_SEARCH_STEPS = 35  # the touch is searched for in this many final steps


class MotionDataset(NamedTuple):
    stacks: Array  # (phrases, 2, steps, channels)
    labels: Array  # indices into PRIORITIES

    @classmethod
    def from_phrases(cls, phrases: Iterable[tuple[MotionFeatures, int, str]]) -> MotionDataset:
        """Build a dataset from (motion features, touch step, priority) tuples."""
        stacks, labels = zip(
            *((_crop_around_touch(stack_features(features), step), label) for features, step, label in phrases)
        )
        return cls(np.array(stacks), np.array([PRIORITIES.index(label) for label in labels]))


def build_simulated_dataset(seeds: Iterable[int]) -> MotionDataset:
    bouts = ((bout, compute_motion(poses)) for bout, poses in (sample_random_bout(seed, ALL_SCRIPTS) for seed in seeds))
    visible_bouts = (
        (bout, compute_motion_features(motion)) for bout, motion in bouts if is_visible(motion).any(1).all()
    )
    return MotionDataset.from_phrases(
        (features, get_lamp_step(phrase.touch.time_s), phrase.priority)
        for bout, features in visible_bouts
        for phrase in bout.phrases
    )


def load_sabre_travel(data_directory: Path) -> MotionDataset:
    with np.load(data_directory / "sabre-travel/travel.npz") as file:
        tracks = np.split(file["xy"].astype(float), np.cumsum(file["length"])[:-1])
        valid_tracks = [
            (xy, label) for xy, label, jump in zip(tracks, file["label"], file["max_jump"]) if jump < MAX_JUMP_M
        ]
    phrases = ((_compute_travel_features(xy), label) for xy, label in valid_tracks)
    return MotionDataset.from_phrases((features, _estimate_touch_step(features), label) for features, label in phrases)


def _crop_around_touch(stack: Array, step: int) -> Array:
    steps = np.arange(step - STEPS_BEFORE_TOUCH, step + STEPS_AFTER_TOUCH + 1)
    part = stack[:, steps.clip(0, stack.shape[1] - 1)]
    part[:, steps < 0, 0] = 0  # zero speed, as for a fencer who is not visible
    return part


def _compute_travel_features(xy: Array) -> MotionFeatures:
    """Compute motion features from `xy`, each joint's displacement in metres from the first frame, on guard."""
    t = np.arange(len(xy)) / FPS
    xy = gaussian_filter1d(median_filter(xy, (3, 1, 1, 1), mode="nearest"), 0.7, axis=0, mode="nearest")
    xy = make_interp_spline(t, xy, 1)(np.arange(0, t[-1], 1 / RATE_HZ)).transpose(1, 2, 3, 0) / TORSO_M
    xy[:, :, 0] *= FACING[:, None, None]
    pelvis = xy[:, HIPS].mean(1)
    wrists, ankles = (xy[:, pair] - pelvis[:, None] for pair in (WRISTS, ANKLES))
    # The sword hand and the front foot are those that go further forward.
    reach = np.percentile(wrists[:, :, 0], 90, axis=-1) + wrists[:, :, 0].mean(-1) / 2
    hand = wrists[[0, 1], reach.argmax(1)]
    front_indices = ankles[:, :, 0].mean(-1).argmax(1)
    front = ankles[[0, 1], front_indices, 0]
    rear = ankles[[0, 1], 1 - front_indices, 0]
    speed = (np.diff(pelvis[:, 0], prepend=pelvis[:, 0, :1]) * RATE_HZ).clip(*SPEED_LIMITS)
    distance = -pelvis[:, 0].sum(0, keepdims=True).repeat(2, 0)
    return MotionFeatures(
        speed, hand[:, 0], hand[:, 1], front - rear, front, ankles[:, :, 1].mean(1), distance, 0 * speed
    )


def _estimate_touch_step(features: MotionFeatures) -> int:
    """Estimate the touch as the step of maximum extension and minimum distance. The dataset has no lamp times."""
    reach = (
        features.hand_x.clip(-1, 1.15).sum(0)
        + 0.3 * features.stance_width.clip(-1, 2).sum(0)
        - features.distance[0].clip(-6) / 4
    )
    first = min(max(10, len(reach) - TOUCH_SEARCH_STEPS), len(reach) - 1)
    return first + int(gaussian_filter1d(reach, 1.5, mode="nearest")[first:].argmax()) - 1
