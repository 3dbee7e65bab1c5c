"""Invariance and accuracy of the shipped move model, on held-out simulated bouts."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from fera_live.analysis.model_selection.paths import SHIPPED_MOVES
from fera_live.analysis.moves.merging import compute_overlap_s, group_by_lane
from fera_live.analysis.moves.motion import iterate_motion_steps
from fera_live.analysis.moves.recogniser import recognise_moves
from fera_live.bus.messages import Poses
from fera_live.core.fencing import MOVES
from fera_live.learning.evaluation.matching import match_sequences
from fera_live.learning.evaluation.simulated import simulate_sequences
from fera_live.runtime import stage_factory
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.camera import SimulatedCamera, simulate_poses
from fera_live.sources.simulator.phrase_scripts import COMMON_SCRIPTS

MIN_RESAMPLED_AGREEMENT = 0.9  # a time offset, like another frame rate, changes the instants that are sampled
BOUT_SEEDS = range(900_000, 900_004)
few_examples = settings(max_examples=10)
bout_seeds = st.sampled_from(BOUT_SEEDS)


@cache
def generate_bout_poses(seed):
    bout = simulate_bout(seed, COMMON_SCRIPTS[seed % 4 :: 4], fps=60)
    return simulate_poses(bout, SimulatedCamera(), np.random.default_rng(seed), 0.3)


def recognise_segments(poses):
    segments = recognise_moves(stage_factory.load_move_network(SHIPPED_MOVES), iterate_motion_steps(poses))
    return [[segment for lane in group_by_lane(fencer) for segment in lane] for fencer in segments]


@cache
def recognise_baseline(seed):
    return recognise_segments(generate_bout_poses(seed))


def compute_agreement(first, second):
    """Return the fraction of confident segments, in either argument, that match one in the other at an IoU of 0.5."""

    def is_match(a, b):
        return a.moves == b.moves and compute_overlap_s(a, b) >= (max(a.end_s, b.end_s) - min(a.start_s, b.start_s)) / 2

    pairs = [*zip(first, second), *zip(second, first)]
    is_matched = [any(is_match(a, b) for b in other) for source, other in pairs for a in source if a.confidence > 0.8]
    assert len(is_matched) > 60
    return np.mean(is_matched)


@pytest.mark.parametrize("seed", BOUT_SEEDS)
def test_recognition_mirrored_track_swaps_sides(seed):
    mirrored = [
        replace(pose, xy=pose.xy[::-1] * [-1, 1], camera_x=-pose.camera_x) for pose in generate_bout_poses(seed)
    ]
    assert recognise_segments(mirrored)[::-1] == recognise_baseline(seed)


@pytest.mark.slow
@few_examples
@given(bout_seeds, st.floats(0.001, 50), st.floats(-3000, 3000), st.floats(-3000, 3000))
def test_recognition_scaled_and_shifted_track_agrees(seed, scale, x, y):
    moved = [
        replace(p, xy=(p.xy + np.array([x, y])) * scale, camera_x=p.camera_x * scale) for p in generate_bout_poses(seed)
    ]
    # Below 1 because, with one hip missing, rounding determines whether the other is the front or the rear hip.
    assert compute_agreement(recognise_segments(moved), recognise_baseline(seed)) >= 0.95


@pytest.mark.slow
@few_examples
@given(bout_seeds, st.floats(0, 10**5))
def test_recognition_delayed_track_agrees(seed, delay_s):
    segments = recognise_segments(replace(pose, t=pose.t + delay_s) for pose in generate_bout_poses(seed))
    shifted = [[replace(s, start_s=s.start_s - delay_s, end_s=s.end_s - delay_s) for s in side] for side in segments]
    assert compute_agreement(shifted, recognise_baseline(seed)) >= MIN_RESAMPLED_AGREEMENT


@pytest.mark.slow
@few_examples
@given(bout_seeds, st.floats(15, 60))
def test_recognition_resampled_track_agrees(seed, fps):
    poses = generate_bout_poses(seed)
    positions = np.arange(0, len(poses) - 1, 60 / fps)

    def interpolate_poses(before, after, fraction):
        t, xy, camera_x = (a + fraction * (b - a) for a, b in zip(*((p.t, p.xy, p.camera_x) for p in (before, after))))
        return Poses(t, xy, before.score, camera_x)

    resampled = [
        interpolate_poses(poses[int(position)], poses[int(position) + 1], position % 1) for position in positions
    ]
    assert compute_agreement(recognise_segments(resampled), recognise_baseline(seed)) >= MIN_RESAMPLED_AGREEMENT


@pytest.fixture(scope="module")
def held_out_matches():
    return match_sequences(simulate_sequences(range(900_100, 900_130)), stage_factory.load_move_network(SHIPPED_MOVES))


@pytest.mark.slow
def test_recognition_held_out_bouts_meet_f1_and_ece_limits(held_out_matches):
    assert held_out_matches.macro_f1 >= 0.85
    assert dict(zip(MOVES, held_out_matches.f1 >= 0.5)) == dict.fromkeys(MOVES, True)
    assert held_out_matches.compute_reliability().ece <= 0.04


def test_recognition_lunge_start_error_is_within_40_ms(held_out_matches):
    errors = [
        segment.start_s - label.start_s
        for segment, label in held_out_matches.detections
        if label and label.move == "lunge"
    ]
    assert len(errors) > 50
    assert np.median(np.abs(errors)) <= 0.04
