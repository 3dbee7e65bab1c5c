"""An ensemble of small CNNs that scores priority from both fencers' motion features before the lamp."""

from pathlib import Path

import numpy as np

from fera_live.analysis.inference import InferenceBackend
from fera_live.analysis.referee.motion_features import MotionFeatures
from fera_live.core.types import Array

WINDOW_STEPS = 40
POSTURE_STEPS = 30
CHANNEL_COUNT = 7
WINDOW_OFFSETS = np.arange(1 - WINDOW_STEPS, 1)  # steps relative to the lamp


def stack_features(motion_features: MotionFeatures) -> Array:
    """Return shape (2, steps, CHANNEL_COUNT). `arm_extension` is omitted: the largest real dataset has no shoulders."""
    return np.stack(motion_features[:CHANNEL_COUNT], -1, dtype=np.float32)


def sample_windows(stacks: Array, positions: Array) -> Array:
    """Interpolate `stacks` at `positions`, and normalize the result as network input.

    `stacks` is (phrases, 2, steps, CHANNEL_COUNT), and `positions` is (phrases, WINDOW_STEPS) in fractional steps.
    Posture is centred on each fencer's own mean, so that height and guard length do not affect the score.
    """
    positions = positions.clip(0, stacks.shape[2] - 1 - 1e-3)[:, None, :, None]
    before, after = (np.take_along_axis(stacks, positions.astype(int) + offset, 2) for offset in (0, 1))
    samples = before + positions % 1 * (after - before)
    speed, posture, distance = np.split(samples, [1, CHANNEL_COUNT - 1], -1)
    posture = 3 * (posture - posture[:, :, -POSTURE_STEPS:].mean(2, keepdims=True))
    relative_distance = (distance - distance[:, :, -3:].mean(2, keepdims=True)).mean(1, keepdims=True).repeat(2, 1)
    return np.concatenate([speed / 3, posture, relative_distance / 6], -1, dtype=np.float32).clip(-4, 4)


class MotionEnsemble:
    def __init__(self, backend: InferenceBackend, path: Path) -> None:
        self._network = backend.load_network(path.read_bytes(), [(2, WINDOW_STEPS, CHANNEL_COUNT)])

    def __call__(self, motion_features: MotionFeatures) -> Array:
        """Return shape (members, 2): each member's score for left over right, and its score for neither."""
        stack = stack_features(motion_features)
        (scores,) = self._network(sample_windows(stack[None], WINDOW_OFFSETS[None] + stack.shape[1] - 1)[0])
        return np.stack([scores[:, 0, 0] - scores[:, 1, 0], scores[:, :, 1].mean(1)], 1, dtype=float)
