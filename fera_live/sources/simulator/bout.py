"""Simulates a bout: phrases, the halts between them, lamps and the ground-truth priority."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from fera_live.bus.messages import Touch
from fera_live.core.fencing import SIDES, Lamp, Side, Timeline
from fera_live.core.types import Array
from fera_live.sources.simulator import kinematics
from fera_live.sources.simulator.fencer import SimulatedFencer
from fera_live.sources.simulator.manoeuvres import perform_manoeuvres
from fera_live.sources.simulator.parameters import FITTED_MOTION_PARAMS, FencerParams, MotionParams
from fera_live.sources.simulator.phrase_scripts import COMMON_SCRIPTS, Script, ScriptResult

LAMPS_LIT_S = 2.0


class SimulatedPhrase(NamedTuple):
    name: str  # the script's function name, without "perform_"
    touch: Touch
    priority: Side | Literal["none"]
    start_s: float


class SimulatedBout(NamedTuple):
    t: Array
    joints: Array  # (times, 2, 18, 3) in metres: x along the piste from its centre, y up, z to the camera
    moves: Timeline
    phrases: list[SimulatedPhrase]

    def compute_contact_times_s(self) -> tuple[float, ...]:
        """Return the blade contact times that a box would report: 85% into each parry, and 50% into each beat."""
        contact_fractions = {"parry": 0.85, "beat": 0.5}
        blade_moves = (move for side in SIDES for move in self.moves[side] if move.moves[0] in contact_fractions)
        return tuple(
            sorted(
                float(move.start_s + contact_fractions[move.moves[0]] * (move.end_s - move.start_s))
                for move in blade_moves
            )
        )


def simulate_bout(
    seed: int,
    scripts: Sequence[Script] = COMMON_SCRIPTS,
    fps: float = 30,
    motion_params: MotionParams = FITTED_MOTION_PARAMS,
) -> SimulatedBout:
    """Simulate one phrase for each of `scripts`. The bout depends on `seed`, and not on `fps`."""
    rng = np.random.default_rng(seed)
    skills = (rng.random() + rng.normal(0, 0.12, len(SIDES))).clip(0, 1)  # opponents have similar skill
    fencers = [SimulatedFencer(FencerParams.sample_random(rng, skill, motion_params), rng) for skill in skills.tolist()]
    phrases: list[SimulatedPhrase] = []
    t = -30.0  # the walk to the first start positions ends before t = 0
    for script in scripts:
        phrase_seed = int(rng.integers(2**32))
        order = rng.permutation(2)
        start_positions = _compute_start_positions([fencer.params for fencer in fencers], script, order, phrase_seed)
        t = max(0.3, *(fencer.walk_to_position(t, position) for fencer, position in zip(fencers, start_positions)))
        result = _run_script(fencers, script, order, phrase_seed, t)
        priority: Side | Literal["none"] = "none"
        if result.priority:
            priority = SIDES[fencers.index(result.priority)]
        name = script.__name__.removeprefix("perform_")
        phrases.append(SimulatedPhrase(name, _sample_touch(result.hit_s, rng), priority, t))
        t = _return_to_guard(fencers, result)
    times = np.arange(0, t + 1, 1 / fps)
    left, right = (kinematics.compute_joints(fencer.params, fencer.keyframes, times, rng) for fencer in fencers)
    moves = {side: fencer.get_labels(t + 1) for side, fencer in zip(SIDES, fencers)}
    # Rotate the right fencer by 180°, and offset both across the piste so that they do not intersect.
    lateral_offset = np.array([0, 0, 0.15])
    joints = np.stack([left + lateral_offset, right * [-1, 1, -1] - lateral_offset], 1)
    return SimulatedBout(times, joints, moves, phrases)


def _run_script(fencers: list[SimulatedFencer], script: Script, order: Array, seed: int, t: float) -> ScriptResult:
    rng = np.random.default_rng(seed)
    first, second = (fencers[index] for index in order)
    first.rng = second.rng = rng
    return script(first, second, perform_manoeuvres(first, second, t + 0.2))


def _compute_start_positions(fencer_params: list[FencerParams], script: Script, order: Array, seed: int) -> list[float]:
    """Dry-run `script` to find the start positions for which its hits are in reach and its travel is centred."""
    trial_fencers = [SimulatedFencer(params, np.random.default_rng(seed)) for params in fencer_params]
    t = np.linspace(0, _run_script(trial_fencers, script, order, seed, 0).hit_s, 200)
    left, right = (kinematics.compute_pelvis_x(fencer.params, fencer.keyframes, t) for fencer in trial_fencers)
    reach = kinematics.BLADE_LENGTH_M + np.mean(
        [params.arm_length + 0.7 * params.torso_length for params in fencer_params]
    )
    separation = reach + left[-1] + right[-1]
    centre_offset = (left.min() - right.min()) / 2
    return [float(-separation / 2 - centre_offset), float(-separation / 2 + centre_offset)]


def _sample_touch(hit_s: float, rng: np.random.Generator) -> Touch:
    lamps: tuple[Lamp, ...] = ("on", "on", "on", "on", "on", "off_target")
    return Touch.from_hits({side: (lamps[rng.integers(6)], hit_s + rng.uniform(-0.03, 0.08)) for side in SIDES})


def _return_to_guard(fencers: list[SimulatedFencer], result: ScriptResult) -> float:
    for fencer in fencers:
        fencer.take_guard(result.hit_s + fencer.rng.uniform(0.25, 0.5))
    for fencer in result.lunging_fencers:
        fencer.recover_from_lunge(result.hit_s + fencer.rng.uniform(0.25, 0.6))
    return max(max(fencer.hand_free_s, fencer.feet_free_s) for fencer in fencers) + 0.4
