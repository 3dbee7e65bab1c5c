"""Samples bouts with a random camera, frame rate and pose noise, as training data."""

from collections.abc import Sequence

import numpy as np

from fera_live.bus.messages import Poses
from fera_live.core.fencing import SIDES
from fera_live.sources.simulator.bout import SimulatedBout, simulate_bout
from fera_live.sources.simulator.camera import SimulatedCamera, simulate_poses
from fera_live.sources.simulator.phrase_scripts import COMMON_SCRIPTS, Script
from fera_live.sources.simulator.pose_noise import sample_interval_mask

FRAME_RATES = (12, 15, 15, 20, 24, 25, 25, 30, 30, 30, 50, 60)
ABSENT_FENCER_PROBABILITY = 0.15  # per bout: one fencer is missing throughout
TRACK_LOSS_PROBABILITY = 0.3  # per bout: the fencers are missing intermittently


def sample_random_bout(seed: int, script_pool: Sequence[Script] = COMMON_SCRIPTS) -> tuple[SimulatedBout, list[Poses]]:
    """Return a three-phrase bout and its noisy poses. Moves keep their labels while a fencer is missing."""
    rng = np.random.default_rng([seed, 1])
    scripts = [script_pool[index] for index in rng.integers(len(script_pool), size=3)]
    bout = simulate_bout(seed, scripts, fps=int(rng.choice(FRAME_RATES)))
    poses = simulate_poses(bout, SimulatedCamera.sample_random(rng), rng, noise=rng.uniform(0.1, 1.1))

    loss_rate_hz = 0.06 * (rng.random() < TRACK_LOSS_PROBABILITY)
    missing_mask = np.stack([sample_interval_mask(bout.t, rng, loss_rate_hz, mean_duration_s=0.8) for _ in SIDES], 1)
    missing_mask[:, rng.integers(len(SIDES))] |= rng.random() < ABSENT_FENCER_PROBABILITY
    for frame, fencer in np.argwhere(missing_mask).tolist():
        poses[frame].xy[fencer] = np.nan
        poses[frame].score[fencer] = 0
    return bout, poses
