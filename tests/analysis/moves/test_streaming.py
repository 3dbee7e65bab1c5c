"""The streaming features and segments equal those of the offline reference implementation."""

import math
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fera_live.analysis.model_selection.paths import SHIPPED_MOVES
from fera_live.analysis.moves.body import ON_GUARD_POSE
from fera_live.analysis.moves.features import compute_features
from fera_live.analysis.moves.motion import compute_motion, iterate_motion_steps
from fera_live.analysis.moves.network import MoveModel
from fera_live.analysis.moves.recogniser import recognise_moves
from fera_live.analysis.moves.resampling import RATE_HZ
from fera_live.analysis.moves.stage import MovesStage
from fera_live.analysis.moves.windows import CONTEXT_STEPS, PAPER_WINDOW_CONFIG, WindowConfig
from fera_live.bus.messages import Poses, Tick
from fera_live.bus.stage import run_stages
from fera_live.core.fencing import MOVES, SIDES
from fera_live.runtime import stage_factory
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.camera import SimulatedCamera, simulate_poses
from fera_live.sources.simulator.phrase_scripts import perform_parry_riposte
from tests.analysis.moves import reference

seeds = st.integers(0, 2**32 - 1)
windowings = st.builds(
    WindowConfig,
    lengths=st.sets(st.integers(1, 40), min_size=1, max_size=4).map(sorted).map(tuple),
    stop_when_confident=st.booleans(),
)


def generate_track(seed, seconds=4):
    """Return t, xy and camera_x of two random-walking skeletons, at an irregular 12 to 60 fps, with camera drift."""
    rng = np.random.default_rng(seed)
    fps = rng.uniform(12, 60)
    t = np.concatenate([[0], rng.uniform(0.5, 1.5, int(seconds * fps)).cumsum() / fps])
    body = np.concatenate([np.zeros((5, 2)), ON_GUARD_POSE.reshape(12, 2)])
    xy = np.stack([body, body * [-1, 1] + [8, 0]]) + rng.normal(0, 0.1, (len(t), 2, 17, 2))
    xy += rng.normal(0, 0.2, (len(t), 2, 1, 2)).cumsum(0)
    return t, xy * rng.uniform(0.3, 200), rng.normal(0, 0.05, len(t)).cumsum()


def to_poses(t, xy, camera_x):
    return [Poses(*frame) for frame in zip(t, xy, np.ones(xy.shape[:3]), camera_x)]


def compute_streaming_features(poses):
    return compute_features(compute_motion(poses))


def to_step_tuples(segments):
    # A start time is clamped at 0 s, so the start steps 0 and 1 are indistinguishable.
    return sorted((round(s.start_s * RATE_HZ) + 1, round(s.end_s * RATE_HZ) + 1, *s.moves, s.blade) for s in segments)


def assert_same_moves(poses, model, windowing):
    """Assert that the stage, `recognise_moves` and the reference agree, and return the number of segments."""
    reports = list(run_stages([MovesStage(model, windowing)], poses))
    offline = recognise_moves(model, iterate_motion_steps(poses), windowing)
    for side, motion, segments in zip(SIDES, compute_motion(poses), offline):
        expected = sorted(
            (max(start, 1), *rest) for start, *rest in reference.recognise_reference_moves(motion, model, windowing)
        )
        assert to_step_tuples(segment for report in reports for segment in report.finalized[side]) == expected
        assert to_step_tuples(segments) == expected
    return sum(map(len, offline))


def compute_pseudorandom_logits(features, visible, windows):
    """Return logits that are a hash of the context and the window, rounded so that ties occur."""
    salts = np.array([zlib.crc32(context[:, :2].tobytes()) % 9973 for context in features + 0.0])
    cells = (windows @ [CONTEXT_STEPS + 1, 1])[:, None] * 17 + np.arange(17) + salts[:, None, None]
    return (np.sin(cells * 12.9898) * 43758.5453 % 1).round(2) * 8 - 6


def build_pseudorandom_model(seed):
    return MoveModel(compute_pseudorandom_logits, thresholds=np.random.default_rng(seed).uniform(0, 2, 12))


@given(seeds)
def test_features_streaming_equals_reference(seed):
    track = generate_track(seed)
    np.testing.assert_allclose(
        compute_streaming_features(to_poses(*track)), reference.compute_reference_features(*track), atol=2e-3
    )


@pytest.mark.slow
@settings(max_examples=20)
@given(seeds, windowings, st.sampled_from([0.5, 4]))
def test_recogniser_with_gaps_and_missing_fencer_equals_reference(seed, windowing, gap_s):
    t, xy, camera_x = generate_track(seed, seconds=5)
    xy[(t > 1) & (t < 1.6), seed % 2] = np.nan
    assert_same_moves(to_poses(t + gap_s * (t > 3), xy, camera_x), build_pseudorandom_model(seed), windowing)


def test_recogniser_paper_config_equals_reference():
    poses = to_poses(*generate_track(3, seconds=0.5))
    assert assert_same_moves(poses, build_pseudorandom_model(3), PAPER_WINDOW_CONFIG) > 5


@pytest.mark.slow
def test_recogniser_batched_windows_equal_single_windows():
    poses = simulate_poses(
        simulate_bout(900_001, [perform_parry_riposte]), SimulatedCamera(), np.random.default_rng(0), 0.5
    )[:150]
    assert assert_same_moves(poses, stage_factory.load_move_network(SHIPPED_MOVES), WindowConfig()) > 5


@settings(max_examples=15)
@given(seeds, windowings, st.integers(20, 45))
def test_provisional_segments_equal_final_at_end_of_stream(seed, windowing, frames):
    stage = MovesStage(build_pseudorandom_model(seed), windowing)
    *_, last = (report for pose in to_poses(*generate_track(seed))[:frames] for report in stage.handle_message(pose))
    (closed,) = stage.handle_message(Tick(math.inf))
    assert [to_step_tuples(last.provisional[side]) for side in SIDES] == [
        to_step_tuples(closed.finalized[side]) for side in SIDES
    ]


@pytest.mark.parametrize(("step_logit", "expected"), [(1, (8, 18, "step_forward")), (-1, (8, 13, "half_step_forward"))])
def test_recogniser_full_step_overrides_half_step(step_logit, expected):
    def score_windows(features, visible, windows):
        logits = np.full((1, len(windows), 17), -9.0)
        lengths = windows[:, 1] - windows[:, 0]
        is_marked = features[0, windows[:, 0], -1] == 1
        logits[0, is_marked & (lengths == 5), MOVES.index("half_step_forward")] = 4
        logits[0, is_marked & (lengths == 10), MOVES.index("step_forward")] = step_logit
        return logits

    motion = np.zeros((40, 1, 26), np.float32)
    motion[8, 0, -1] = 1
    (segments,) = recognise_moves(MoveModel(score_windows), enumerate(motion), fencer_count=1)
    assert [segment[:3] for segment in to_step_tuples(segments)] == [expected]


@given(seeds)
def test_features_swapped_limbs_are_unchanged(seed):
    t, xy, camera_x = generate_track(seed, seconds=1)
    swapped = xy.copy()
    pairs = swapped[:, :, 1:].reshape(len(t), 2, 8, 2, 2)
    is_swapped = np.random.default_rng(seed).random(pairs.shape[:3]) < 0.5
    pairs[is_swapped] = pairs[is_swapped][:, ::-1]
    assert (swapped != xy).any()
    np.testing.assert_array_equal(
        *(compute_streaming_features(to_poses(t, keypoints, camera_x)) for keypoints in (xy, swapped))
    )


def test_features_missing_rear_arm_leaves_sword_arm_unchanged():
    t, xy, camera_x = generate_track(1, seconds=1)
    hidden = xy.copy()
    hidden[:, 0, [8, 10]] = np.nan
    complete, partial = (compute_streaming_features(to_poses(t, keypoints, camera_x))[0] for keypoints in (xy, hidden))
    assert np.isfinite(partial).all()
    np.testing.assert_array_equal(complete[:, [4, 5, 8, 9]], partial[:, [4, 5, 8, 9]])
