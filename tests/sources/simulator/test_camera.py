"""The simulated camera, renderer and pose noise."""

import numpy as np
import pytest

from fera_live.core.skeleton import HIPS, JOINT_COUNT
from fera_live.sources.simulator import pose_noise
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.camera import FRAME_SIZE, SimulatedCamera, simulate_poses
from fera_live.sources.simulator.phrase_scripts import perform_marching_attack
from fera_live.sources.simulator.random_bouts import sample_random_bout
from fera_live.sources.simulator.render import render_bout

BOUT = simulate_bout(1, [perform_marching_attack] * 3)
EXACT_XY = SimulatedCamera().project_points(BOUT.joints[:, :, :JOINT_COUNT])
PANNING_CAMERA = SimulatedCamera(follow_gain=1)


def observe_bout(camera, noise):
    poses = simulate_poses(BOUT, camera, np.random.default_rng(0), noise)
    return np.array([pose.xy for pose in poses]), np.array([pose.camera_x for pose in poses])


def compute_midpoint_x(xy):
    return xy[:, :, HIPS, 0].mean((1, 2))


def test_camera_default_without_noise_is_exact():
    xy, camera_x = observe_bout(SimulatedCamera(), 0)
    np.testing.assert_allclose(xy, EXACT_XY, atol=0.01)
    assert not camera_x.any()


def test_camera_panning_centres_fencers_and_reports_offset():
    xy, camera_x = observe_bout(PANNING_CAMERA, 0)
    travel = np.ptp(compute_midpoint_x(EXACT_XY))
    assert np.abs(compute_midpoint_x(xy) - FRAME_SIZE[0] / 2).max() < 0.25 * travel
    assert np.abs(compute_midpoint_x(xy) + camera_x - compute_midpoint_x(EXACT_XY)).max() < 0.1 * travel
    assert 1 < np.abs(observe_bout(PANNING_CAMERA, 1)[1] - camera_x).max() < 0.25 * travel


def test_render_bout_matches_projected_poses():
    frame = np.abs(PANNING_CAMERA.compute_pan_angles(BOUT)).argmax()
    (drawn,) = render_bout(BOUT, PANNING_CAMERA, should_skip=lambda t: t != BOUT.t[frame])
    for x, y in observe_bout(PANNING_CAMERA, 0)[0][frame, :, 13].round().astype(int):
        assert drawn.pixels[y, x].min() > 200  # white breeches


def test_swap_limbs_exchanges_only_paired_joints():
    swapped = pose_noise.swap_limbs(EXACT_XY, BOUT.t, np.random.default_rng(0), 1)
    assert 0.01 < (swapped != EXACT_XY).any((2, 3)).mean() < 0.3
    np.testing.assert_array_equal(
        swapped[:, :, 1::2] + swapped[:, :, 2::2], EXACT_XY[:, :, 1::2] + EXACT_XY[:, :, 2::2]
    )


def test_motion_blur_affects_only_fast_joints():
    xy = np.zeros_like(EXACT_XY)
    xy[:, 0, :, 0] = pose_noise.FULL_BLUR_SPEED * BOUT.t[:, None]
    blurred_xy, lost = pose_noise.apply_motion_blur(xy, BOUT.t, np.random.default_rng(0), 1)
    assert (blurred_xy - xy)[:, 0, :, 0].mean() < -0.03
    assert lost[:, 0].mean() > 0.05
    assert not blurred_xy[:, 1].any()
    assert not lost[:, 1].any()


def test_pose_noise_smoothing_varies_by_seed():
    t = BOUT.t[:100]
    still = np.zeros_like(EXACT_XY[:100])
    estimates = (pose_noise.add_pose_noise(still, t, np.random.default_rng(seed), 1) for seed in range(12))
    jitter = [np.nanmedian(np.abs(np.diff(xy, 2, axis=0))) for xy in estimates]
    assert min(jitter) < 0.3 * max(jitter)


@pytest.mark.slow
def test_random_bouts_vary_fps_and_visibility():
    rates = set()
    missing_fractions = []
    for bout, poses in map(sample_random_bout, range(80)):
        assert len(bout.phrases) == 3
        rates.add(round(1 / poses[1].t))
        xy = np.array([pose.xy for pose in poses])
        score = np.array([pose.score for pose in poses])
        np.testing.assert_array_equal(score == 0, np.isnan(xy).any(-1))
        missing_fractions.append(sorted(np.isnan(xy).all((2, 3)).mean(0)))
    lower_fractions, higher_fractions = np.transpose(missing_fractions)
    assert min(rates) == 12
    assert max(rates) == 60
    assert 0.05 < (higher_fractions == 1).mean() < 0.3
    assert 0.1 < ((higher_fractions > 0) & (higher_fractions < 1)).mean() < 0.5
    assert lower_fractions.max() < 0.5


def test_random_bout_same_seed_is_deterministic():
    np.testing.assert_array_equal(*([pose.xy for pose in sample_random_bout(3)[1]] for _ in range(2)))
