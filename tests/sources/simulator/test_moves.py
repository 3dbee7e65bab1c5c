"""Kinematics and labels of the simulated fencer's moves."""

from itertools import pairwise

import numpy as np
import pytest

from fera_live.core.fencing import FOOTWORK
from fera_live.core.skeleton import ANKLES, HIPS
from fera_live.sources.simulator import kinematics
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.fencer import SimulatedFencer
from fera_live.sources.simulator.parameters import FencerParams

TIMES_S = np.arange(0, 2.5, 0.01)
START_FRAME = 50  # frame at which each action starts


def simulate_action(action):
    """Yield the hand's path in arm lengths, the joints and the action's last frame, for 60 skill levels."""
    for seed in range(60):
        rng = np.random.default_rng(seed)
        fencer = SimulatedFencer(FencerParams.sample_random(rng, seed / 59), rng)
        end = action(fencer, TIMES_S[START_FRAME])
        hand = kinematics.interpolate_keyframes(fencer.keyframes["hand"], TIMES_S)[:, :2]
        joints = kinematics.compute_joints(fencer.params, fencer.keyframes, TIMES_S, rng) / fencer.params.height
        yield hand - hand[0], joints - joints[0], TIMES_S.searchsorted(end)


def compute_peak_speed(hand):
    return np.linalg.norm(np.gradient(hand, TIMES_S, axis=0), axis=1).max()


def test_parry_is_wide_and_ends_retracted():
    for hand, _, end in simulate_action(SimulatedFencer.perform_parry):
        assert np.linalg.norm(hand, axis=1).max() > 0.4
        assert hand[end, 0] <= 0


def test_hit_stays_extended_and_feint_returns():
    for hand, _, _ in simulate_action(SimulatedFencer.perform_hit):
        assert hand[-1, 0] > 0.23
    for hand, _, end in simulate_action(SimulatedFencer.perform_feint):
        assert hand[:, 0].max() > 0.28
        assert np.allclose(hand[end], 0)


def test_beat_is_vertical_and_faster_than_guard_change():
    beats = [hand for hand, _, _ in simulate_action(SimulatedFencer.perform_beat)]
    for hand in beats:
        assert np.abs(hand[:, 1]).max() > 0.22
        assert hand[:, 0].max() < 0.11
    guard_changes = [hand for hand, _, _ in simulate_action(SimulatedFencer.take_guard)]
    assert min(map(compute_peak_speed, beats)) > max(map(compute_peak_speed, guard_changes))


@pytest.mark.parametrize("direction", [1, -1])
def test_step_moves_both_feet_and_half_step_one(direction):
    def measure_min_foot_travel(action):
        moves = simulate_action(lambda fencer, t: action(fencer, t, direction))
        return [(direction * joints[-1, ANKLES, 0]).min() for _, joints, _ in moves]

    assert max(measure_min_foot_travel(SimulatedFencer.perform_half_step)) < 0.07
    assert min(measure_min_foot_travel(SimulatedFencer.perform_step)) > 0.07


@pytest.mark.parametrize(
    "action",
    [
        SimulatedFencer.perform_hit,
        SimulatedFencer.perform_parry,
        SimulatedFencer.perform_beat,
        SimulatedFencer.perform_feint,
    ],
)
def test_hand_motion_starts_at_label_start(action):
    for hand, _, _ in simulate_action(action):
        assert np.allclose(hand[: START_FRAME + 1], 0)
        assert np.linalg.norm(hand[START_FRAME + 7]) > 0.015  # one frame later at 15 fps


def test_pelvis_is_static_before_lunge():
    rng = np.random.default_rng(0)
    fencer = SimulatedFencer(FencerParams.sample_random(rng, 0.5), rng)
    fencer.perform_lunge(TIMES_S[START_FRAME], 0.4)
    pelvis = kinematics.compute_pelvis_x(fencer.params, fencer.keyframes, TIMES_S)
    assert np.ptp(pelvis[: START_FRAME + 1]) < 1e-9
    assert pelvis[-1] - pelvis[0] > 0.25


@pytest.mark.slow
@pytest.mark.parametrize("is_footwork", [True, False])
def test_labels_of_same_limb_never_overlap(is_footwork):
    for seed in range(20):
        for moves in simulate_bout(seed, fps=5).moves.values():
            spans = sorted((move.start_s, move.end_s) for move in moves if (move.moves[0] in FOOTWORK) == is_footwork)
            assert all(start < end <= later for (start, end), (later, _) in pairwise(spans))


def test_fencer_params_scale_with_skill():
    def compute_mean(skill, parameter):
        return np.mean(
            [getattr(FencerParams.sample_random(np.random.default_rng(seed), skill), parameter) for seed in range(20)]
        )

    for parameter in ("stance", "lean", "lunge_width", "bounce"):
        assert compute_mean(1, parameter) > compute_mean(0, parameter), parameter
    for parameter in ("tempo", "parry_size", "step_variability"):
        assert compute_mean(1, parameter) < compute_mean(0, parameter), parameter


def test_marching_attack_defender_usually_retreats():
    retreating = []
    for seed in range(30):
        bout = simulate_bout(seed, fps=10)
        march = next(phrase for phrase in bout.phrases if phrase.name == "marching_attack")
        defender, retreat_direction = (1, 1) if march.priority == "left" else (0, -1)
        before, at = bout.joints[bout.t.searchsorted([march.touch.time_s - 1, march.touch.time_s]), defender]
        retreating.append(retreat_direction * (at - before)[HIPS, 0].mean() > 0.15)
    assert np.mean(retreating) >= 0.9
