"""The statistics and the fit of the simulator's parameters."""

import numpy as np
import pytest

from calibration.simulator import fit, real
from calibration.simulator.measures import ActionInterval, group_samples, measure_poses, measure_timeline
from fera_live.bus.messages import Poses
from fera_live.core.skeleton import JOINT_COUNT, SHOULDERS
from fera_live.sources.simulator.parameters import FITTED_MOTION_PARAMS


def test_measure_poses_speed_is_pan_corrected_in_torso_lengths():
    xy = np.zeros((2, JOINT_COUNT, 2))
    xy[:, SHOULDERS, 1] = -50
    panning_right = [Poses(t, xy, np.ones((2, JOINT_COUNT)), 100 * t) for t in np.arange(0, 2, 0.04)]
    samples = group_samples(measure_poses(panning_right))
    assert samples["forward speed"] == samples["backward speed"] == [pytest.approx(2)]


def test_measure_timeline_merges_contiguous_advances():
    steps = [ActionInterval(0, 1, "advance"), ActionInterval(1, 2, "advance"), ActionInterval(3, 4, "advance")]
    assert group_samples(measure_timeline(steps)) == {"advance time": [2, 1]}


def test_measure_tracks_skips_held_out_days(tmp_path):
    (tmp_path / "labels.csv").write_text("file,label,group\nmissing.npz,left,20251103\nmissing.npz,left,20260127\n")
    assert not list(real.measure_tracks(tmp_path))


def test_refine_params_recovers_known_values():
    seeds = range(24)
    targets = fit.compute_targets(fit.measure_simulation(FITTED_MOTION_PARAMS, seeds))
    params = FITTED_MOTION_PARAMS._replace(
        stance=1.4 * FITTED_MOTION_PARAMS.stance, lunge_s=0.6 * FITTED_MOTION_PARAMS.lunge_s
    )
    for _ in range(3):
        params = fit.refine_params(params, targets, seeds)
    assert params.stance == pytest.approx(FITTED_MOTION_PARAMS.stance, rel=0.1)
    assert params.lunge_s == pytest.approx(FITTED_MOTION_PARAMS.lunge_s, rel=0.1)
