"""Tests INT8 calibration, which needs NNCF."""

import numpy as np
import pytest

from fera_live.core.files import get_cache_directory
from tests.support.command import invoke_cli, invoke_cli_expecting_error, run_cli

pytestmark = pytest.mark.extras


def test_calibrate_real_footage_int8_matches_fp32(shared_directory, monkeypatch, tmp_path):
    stdout = run_cli(
        "engines", "calibrate", shared_directory / "data/clips/sabre-00dd48.mp4", "--models", "built-in"
    ).stdout
    assert "at the median; kept" in stdout
    scores = {}
    for backend in ("fp32", "int8"):
        monkeypatch.setenv("FERA_LIVE_BACKEND", backend)
        track_path = tmp_path / f"{backend}.npz"
        invoke_cli("track", shared_directory / "data/clips/sabre-cbb6ba.mp4", "-o", track_path, "--models=built-in")
        scores[backend] = np.load(track_path)["score"]
    assert scores["fp32"].mean() > 0.5
    assert 0 < np.median(abs(scores["int8"] - scores["fp32"])) < 0.05


def test_calibrate_deviation_over_tolerance_caches_nothing(shared_directory):
    from fera_live.analysis.model_selection import int8
    from fera_live.analysis.model_selection.benchmark import render_samples

    # Ranges calibrated on black images clip the activations of a real one.
    samples = render_samples()[:3]
    samples[:2] = [sample._replace(image=0 * sample.image) for sample in samples[:2]]
    assert int8.calibrate_pose_model(shared_directory / "models/pose.onnx", samples).displacement > 0.02
    assert not list(get_cache_directory("engines").glob("*.int8.*"))


def test_calibrate_footage_without_fencers_exits_with_error(grey_video, toy_models):
    assert "0 sampled frames show both fencers" in invoke_cli_expecting_error(
        "engines", "calibrate", grey_video, "--models", toy_models
    )
