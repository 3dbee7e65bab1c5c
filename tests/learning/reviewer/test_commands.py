"""The `review train`, `review evaluate` and `review predict` commands."""

import json
import shutil

import cv2
import numpy as np
import pytest

from fera_live.formats.mvfoul import FOULS
from fera_live.learning.reviewer.datasets import read_dataset
from fera_live.learning.reviewer.metadata import read_metadata
from tests.support.command import invoke_cli, invoke_cli_expecting_error, invoke_cli_jsonl, run_cli

BRANCHES = ("appearance", "motion", "skeleton")
KEY_FRAME_BGR = (14, 127, 255)  # matplotlib's tab:orange


def compute_frame_correlation(image, video, time_s):
    """Return the correlation between the upper panel of the plot `image` and the frame of `video` at `time_s`."""
    capture = cv2.VideoCapture(str(video))
    capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * time_s)
    frame = capture.read()[1]
    capture.release()
    upper = image[: 3 * len(image) // 4]
    is_drawn = upper.min(-1) < 255
    panel = upper[is_drawn.mean(1) > 0.8][:, is_drawn.mean(0) > 0.8]
    return np.corrcoef(cv2.resize(panel, frame.shape[1::-1]).ravel(), frame.ravel())[0, 1]


@pytest.fixture
def football(shared_directory, tmp_path):
    """Five real matches with one action each. Only the first view of each is copied, as pose estimation is slow."""
    other_views = shutil.ignore_patterns("clip_[1-9].mp4")
    return shutil.copytree(
        shared_directory / "data/football", tmp_path / "football", ignore=other_views, copy_function=shutil.copyfile
    )


@pytest.mark.slow
def test_review_commands_real_football_train_evaluate_and_predict(football, toy_backbone, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    path = tmp_path / "fouls.safetensors"
    model_options = ("--models", "built-in")

    training_options = ("--backbone", toy_backbone, "--epochs", 1, "--members", 1)
    trained = run_cli("review", "train", football, "-o", path, *training_options, *model_options)
    assert trained.returncode == 0, trained.stderr
    assert f"{football / 'action_4/clip_2.mp4'}: is annotated but missing" in trained.stderr
    metadata = read_metadata(path)
    assert metadata.config.sport_name == "football"
    assert metadata.config.preset.epochs == 1
    assert metadata.config.preset.members == 1
    prior_classes = {foul for foul, prior in zip(FOULS, metadata.class_priors) if prior > 0}
    assert prior_classes == {"serious_foul", "violent_conduct"}
    (held_out,) = (incident for incident in read_dataset(football)[1] if not metadata.is_trained_on(incident))

    evaluated = invoke_cli("review", "evaluate", football, "--reviewer", path, "--json", *model_options)
    assert "4 of 5 clips" in evaluated.stderr
    metrics = json.loads(evaluated.stdout)
    label = held_out.label
    label_counts = {foul: sum(row.values()) for foul, row in metrics["confusion"].items()}
    assert label_counts == dict.fromkeys(FOULS, 0) | {label: 1}
    assert metrics["accuracy"]["of"] == 1
    assert metrics["accuracy"]["count"] == metrics["confusion"][label][label]
    assert set(metrics["ablation"]) == {
        name for branch in BRANCHES for name in (f"{branch} alone", f"without {branch}")
    }
    assert set(metrics["robustness"]) == {"noise of 25", "noise of 50", "blur of 5%", "4 frames a second"}

    video = football / "action_3/clip_0.mp4"
    plot = tmp_path / "saliency.png"
    (opinion,) = invoke_cli_jsonl("review", "predict", video, "--reviewer", path, "--plot", plot, *model_options)
    probabilities = opinion["chances"]
    assert opinion["time_s"] == 3
    assert tuple(probabilities) == FOULS
    assert sum(probabilities.values()) == pytest.approx(1, abs=0.005)
    assert opinion["lean"] in prior_classes
    assert opinion["confidence"] == max(probabilities.values())
    # One validation incident gives a uniform mixture of 1/3, which is all that a class with no examples gets.
    assert probabilities["no_foul"] == pytest.approx(1 / 3 / len(FOULS), abs=0.001)
    assert not opinion["sure"]
    saliency = opinion["look"]
    assert saliency["times_s"] == pytest.approx(np.arange(32) / 8, abs=0.03)
    assert sum(saliency["attention"]) == pytest.approx(1, abs=0.02)
    key_step = saliency["times_s"].index(round(saliency["key_s"], 3))
    assert saliency["attention"][key_step] == max(saliency["attention"])
    assert np.max(saliency["heat"]) == 100

    # The plot shows the key frame, above an attention chart in which that frame's bar is orange.
    image = cv2.imread(str(plot))
    key_frame_correlation = compute_frame_correlation(image, video, saliency["key_s"])
    assert key_frame_correlation > 0.7
    assert key_frame_correlation > compute_frame_correlation(image, video, (saliency["key_s"] + 2) % 4)
    assert (image[-len(image) // 4 :] == KEY_FRAME_BGR).all(-1).sum() > 100

    assert "not fencing" in invoke_cli_expecting_error("history", "--reviewer", path)


def test_review_predict_without_reviewer_explains_training(grey_video):
    assert "fera-live review train" in invoke_cli_expecting_error("review", "predict", grey_video)
    assert "is not a reviewer" in invoke_cli_expecting_error("review", "predict", grey_video, "--reviewer", grey_video)


@pytest.mark.parametrize(
    ("output", "expected_error"),
    [("a.mp4", "must end in"), ("taken.safetensors", "already"), ("new.safetensors", "three bouts")],
)
def test_review_train_invalid_arguments_fail_early(grey_video, tmp_path, output, expected_error):
    directory = tmp_path / "output"
    directory.mkdir()
    existing = directory / "taken.safetensors"
    existing.write_bytes(b"earlier checkpoint")
    (tmp_path / "labels.csv").write_text(f"file,time_s,label\n{grey_video},1,left")
    assert expected_error in invoke_cli_expecting_error("review", "train", tmp_path, "-o", directory / output)
    assert list(directory.iterdir()) == [existing]
    assert existing.read_bytes() == b"earlier checkpoint"
