"""Scales each field of `MotionParams` until the simulated median of its statistic matches the real median."""

from collections.abc import Iterator

import numpy as np

from calibration.simulator.measures import (
    RATE_HZ,
    ActionInterval,
    StatisticSample,
    StatisticSamples,
    group_samples,
    measure_poses,
    measure_timeline,
)
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.camera import SimulatedCamera, simulate_poses
from fera_live.sources.simulator.parameters import MotionParams
from fera_live.sources.simulator.phrase_scripts import COMMON_SCRIPTS

NOISE = 0.4
TRAVEL_ACTIONS = {
    **dict.fromkeys(("step_forward", "half_step_forward"), "advance"),
    **dict.fromkeys(("step_backward", "half_step_backward"), "retreat"),
}
# Each parameter's statistic, and whether the statistic increases (1) or decreases (-1) with it.
PARAMETER_STATISTICS = {
    "step_s": ("time between steps", 1),
    "step_length": ("forward speed", 1),
    "retreat_ratio": ("backward speed", 1),
    "march_steps": ("retreat time", 1),
    "stance": ("stance width", 1),
    "lunge_width": ("lunge width", 1),
    "lunge_s": ("lunge time", 1),
    "hit_s": ("peak wrist speed", -1),
    "parry_s": ("parry time", 1),
    "beat_s": ("beat time", 1),
}
STATISTICS = (*(name for name, _ in PARAMETER_STATISTICS.values()), "advance time", "wrist speed")
DAMPING = 0.8  # exponent of each update, below 1 because the parameters interact


def measure_simulation(params: MotionParams, seeds: range) -> StatisticSamples:
    return group_samples(sample for seed in seeds for sample in _measure_bout(params, seed))


def compute_targets(*sources: StatisticSamples) -> dict[str, float]:
    """Return each statistic's target: the geometric mean of its medians over the `sources` that measure it."""
    medians = group_samples((name, np.median(values)) for source in sources for name, values in source.items())
    return {name: float(np.exp(np.log(values).mean())) for name, values in medians.items()}


def refine_params(params: MotionParams, target_medians: dict[str, float], seeds: range) -> MotionParams:
    """Apply one damped multiplicative update to `params`."""
    samples = measure_simulation(params, seeds)
    ratios = {
        parameter: (target_medians[name] / np.median(samples[name])) ** (sign * DAMPING)
        for parameter, (name, sign) in PARAMETER_STATISTICS.items()
    }
    return MotionParams(
        **{parameter: round(float(value * ratios[parameter]), 3) for parameter, value in params._asdict().items()}
    )


def _measure_bout(params: MotionParams, seed: int) -> Iterator[StatisticSample]:
    """Measure one phrase from "play" to the lamp through a fixed camera, as in the real sabre data."""
    bout = simulate_bout(seed, [COMMON_SCRIPTS[seed % len(COMMON_SCRIPTS)]], RATE_HZ, params)
    poses = simulate_poses(bout, SimulatedCamera(), np.random.default_rng(seed), NOISE)
    (phrase,) = bout.phrases
    yield from measure_poses([pose for pose in poses if phrase.start_s <= pose.t <= phrase.touch.time_s])
    for moves in bout.moves.values():
        yield from measure_timeline(
            ActionInterval(move.start_s, move.end_s, TRAVEL_ACTIONS.get(move.moves[0], move.moves[0])) for move in moves
        )
