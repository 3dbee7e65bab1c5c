"""Tests the shipped detector and pose model, which the CLI falls back to when offline."""

import json

import cv2
import numpy as np
import pytest

from fera_live.analysis.model_selection.paths import SHIPPED_POSE
from fera_live.core.skeleton import HIPS
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.demo import DEMO_CAMERA
from fera_live.sources.simulator.phrase_scripts import COMMON_SCRIPTS
from fera_live.sources.simulator.render import render_bout
from tests.support.command import invoke_cli, invoke_cli_jsonl
from tests.support.videos import write_video


def test_built_in_models_total_under_15_mb():
    assert sum(path.stat().st_size for path in (SHIPPED_POSE.detector, *SHIPPED_POSE.poses)) < 15e6


@pytest.mark.parametrize("name", ["sabre-579648.mp4", "sabre-cbb6ba.mp4"])
def test_built_in_models_held_out_venue_tracks_both_fencers(shared_directory, tmp_path, name):
    clip = json.loads((shared_directory / "data/clips/clips.json").read_text())[name]
    # In this process, the hub client may have read HF_ENDPOINT before the test set it, so the models are named.
    options = "-o", tmp_path / "track.npz", "--models", "built-in"
    assert invoke_cli("track", shared_directory / "data/clips" / name, *options).returncode == 0
    track = np.load(tmp_path / "track.npz")
    for checkpoint in clip["fencers"]:
        frame_index = np.abs(track["t"] - checkpoint["t"]).argmin()
        hips = track["xy"][frame_index, :, HIPS].mean(1) / [clip["width"], clip["height"]]
        boxes = np.array([checkpoint["left"], checkpoint["right"]])
        assert ((boxes[:, :2] <= hips) & (hips <= boxes[:, 2:])).all()


@pytest.mark.slow
def test_analyze_sharp_video_calls_and_blurred_video_abstains(tmp_path):
    bout = simulate_bout(3, COMMON_SCRIPTS[:1])
    (phrase,) = bout.phrases
    lamp_s = bout.phrases[0].touch.time_s
    frames = render_bout(bout, DEMO_CAMERA, lambda t: not -2.5 < t - lamp_s < 0.3)
    sharp = {frame.t: cv2.resize(frame.pixels, (640, 360), interpolation=cv2.INTER_AREA) for frame in frames}
    blurred = {t: cv2.blur(image, (45, 25)) if t > lamp_s - 0.6 else image for t, image in sharp.items()}
    videos = [
        write_video(tmp_path / f"{index}.mp4", list(images), images.get)
        for index, images in enumerate((sharp, blurred))
    ]
    touch_s = lamp_s - min(sharp)
    sharp_call, blurred_call = invoke_cli_jsonl(
        "analyze",
        *videos,
        "--touch",
        f"left=on@{touch_s},right=on@{touch_s}",
        "--confidence",
        0,
        "--models",
        "built-in",
    )
    assert sharp_call["priority"] == phrase.priority
    assert blurred_call["priority"] == "unknown"
    assert "not seen" in blurred_call["call"]
