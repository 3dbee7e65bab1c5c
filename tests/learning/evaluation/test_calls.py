"""Call metrics, call label tables, and `evaluate calls`."""

import json

import numpy as np
import pytest
from msgspec import to_builtins

from fera_live.core.errors import InputError
from fera_live.formats.call_labels import read_call_labels
from fera_live.formats.track import write_track
from fera_live.learning.evaluation.calls import CallPredictions, CoveragePoint, Proportion
from tests.support.command import invoke_cli, invoke_cli_expecting_error, run_cli
from tests.support.phrases import parse_moves, simulate_observed_bout


def test_call_metrics_worked_example_match_expected():
    labels = np.array([0, 0, 0, 0, 1, 1, 1, 2])
    predictions = np.array([0, 0, 0, 1, 1, 1, 0, 0])
    confidence = np.array([0.9, 0.9, 0.8, 0.8, 0.7, 0.7, 0.4, 0.4])
    metrics = CallPredictions(
        labels, predictions, confidence, confidence > 0.75, labels != predictions, np.array([0, 1, *[-1] * 6])
    ).compute_metrics()
    expected_counts = {
        "accuracy": (5, 8),
        "left_or_right": (5, 7),
        "coverage": (4, 8),
        "when_called": (3, 4),
        "flagged": (1, 4),
        "when_flagged": (0, 1),
        "language_model": (1, 2),
    }
    proportions = {name: getattr(metrics, name) for name in expected_counts}
    assert {name: (proportion.count, proportion.total) for name, proportion in proportions.items()} == expected_counts
    assert metrics.kappa == pytest.approx((40 - 29) / (64 - 29), abs=1e-3)
    assert metrics.ece == pytest.approx((0.1 + 0.3 + 0.3 + 0.4) / 4)
    assert metrics.confusion["none"] == {"left": 1, "right": 0, "none": 0}
    assert metrics.curve == [
        CoveragePoint(0.9, 0.25, 1),
        CoveragePoint(0.8, 0.5, 0.75),
        CoveragePoint(0.7, 0.75, 0.8333),
        CoveragePoint(0.4, 1, 0.625),
    ]


def test_proportion_interval_is_clopper_pearson():
    assert Proportion.from_outcomes(np.arange(10) < 9) == Proportion(9, 10, 0.555, 0.997)


def test_read_call_labels_spreadsheet_export_is_parsed(tmp_path):
    (tmp_path / "labels.csv").write_text(
        "Pool 3\r\nFile;Time (s);Priority\r\na.mp4;5,2; Left\r\na.mp4;5.2;left\r\n", "utf-8-sig"
    )
    assert [row[1:4] for row in read_call_labels(tmp_path)] == [(tmp_path / "a.mp4", 5.2, "left")]


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("file,label\na.npz,red\n", "line 2: 'red' is not a priority"),
        ("file,label\na.npz,left\na.npz,right\n", "line 3: conflicts with an earlier label for this touch of a.npz"),
        ("file,label,priority\na.npz,left,left\n", "either label or priority"),
        ("file,label\n", "contains no label rows"),
    ],
)
def test_read_call_labels_invalid_table_raises(tmp_path, text, expected_error):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=expected_error):
        read_call_labels(tmp_path)


@pytest.mark.slow
def test_evaluate_calls_track_and_timeline_reports_metrics(tmp_path):
    bout, poses = simulate_observed_bout(900_010)
    write_track(tmp_path / "bout.npz", poses)
    lamps = {side: {"state": "on", "time_s": 0.5} for side in ("left", "right")}
    (tmp_path / "one.json").write_text(
        json.dumps({"timeline": {"left": to_builtins(parse_moves("0-.5 lunge")), "right": []}, "lamps": lamps})
    )
    rows = [f"bout.npz,{phrase.touch.time_s},{phrase.priority}" for phrase in reversed(bout.phrases)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,time_s,label", *rows, "one.json,,right"]))
    metrics = json.loads(run_cli("evaluate", "calls", tmp_path, "--json", "--plot", tmp_path / "calls.png").stdout)
    assert metrics["accuracy"]["of"] == 13
    assert 10 <= metrics["accuracy"]["count"] <= 12
    assert (tmp_path / "calls.png").read_bytes().startswith(b"\x89PNG")
    assert "It makes a call:         13 of 13" in invoke_cli("evaluate", "calls", tmp_path, "--confidence", 0).stdout

    (tmp_path / "lone.json").write_text(
        json.dumps({"timeline": {"left": [], "right": []}, "lamps": lamps | {"right": {"state": "none"}}})
    )
    for rows, expected_error in (
        ("bout.npz,,left", "line 2: needs a time_s, because bout.npz contains no touch"),
        ("bout.npz,1.5,left\nbout.npz,1.6,left", "are one touch"),
        ("one.json,15,left", "before the touch at 15 s"),
        ("lone.json,,left", "the lamps alone decide every touch"),
    ):
        (tmp_path / "labels.csv").write_text(f"file,time_s,label\n{rows}\n")
        assert expected_error in invoke_cli_expecting_error("evaluate", "calls", tmp_path)
