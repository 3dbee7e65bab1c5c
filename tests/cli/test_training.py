"""`train moves`, `evaluate moves` and `moves --plot`, on a club's own labels."""

import csv
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from msgspec.structs import replace

from fera_live.analysis.model_selection.paths import SHIPPED_MOVES
from fera_live.core.fencing import SIDES
from fera_live.formats.track import write_track
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.camera import SimulatedCamera, simulate_poses
from fera_live.sources.simulator.phrase_scripts import perform_attack, perform_marching_attack
from tests.support.command import (
    LIVE_OPTIONS,
    invoke_cli,
    invoke_cli_expecting_error,
    invoke_cli_jsonl,
    run_cli,
    run_cli_expecting_error,
)

HEADER = "file,fencer,start_s,end_s,moves,blade\n"


def write_labelled_bouts(directory, seeds, rename):
    """Write a track for each seed and one CSV of their moves, mapped through `rename`. Return the CSV's path."""
    rows = []
    for seed in seeds:
        bout = simulate_bout(seed, [perform_attack] * 3)
        write_track(
            directory / f"{seed}.npz", simulate_poses(bout, SimulatedCamera(), np.random.default_rng(seed), 0.3)
        )
        for side, moves in bout.moves.items():
            for move in moves:
                names = "+".join(rename.get(name, name) for name in move.moves)
                rows.append(f"{seed}.npz,{side},{move.start_s:.3f},{move.end_s:.3f},{names},{move.blade}\n")
    (directory / f"{seeds[0]}.csv").write_text(HEADER + "".join(rows))
    return directory / f"{seeds[0]}.csv"


def evaluate_moves(*arguments):
    completed = invoke_cli("evaluate", "moves", *arguments, "--json")
    assert completed.returncode == 0, completed.stderr
    return json.loads(completed.stdout)


@pytest.fixture(scope="module")
def club_labels(tmp_path_factory):
    """Training and held-out labels in which every lunge is a flèche, which the shipped model cannot predict."""
    directory = tmp_path_factory.mktemp("club")
    return [
        write_labelled_bouts(directory, seeds, {"lunge": "fleche"}) for seeds in (range(910_000, 910_006), [910_010])
    ]


def test_evaluate_moves_true_labels_score_high(tmp_path):
    labels = write_labelled_bouts(tmp_path, [910_020], {})
    result = evaluate_moves(labels)
    assert result["segments"]["moves"]["lunge"] == {"labelled": 3, "found": 3, "right": 3, "f1": 1}
    assert result["intervals"]["micro_f1"] > 0.85
    assert "lunge 3 3 3 1.00" in " ".join(run_cli("evaluate", "moves", labels).stdout.split())


@pytest.mark.slow
def test_train_moves_custom_labels_are_learnt_and_model_loads(club_labels, tmp_path):
    training, held_out = club_labels
    completed = run_cli("train", "moves", training, "-o", tmp_path / "ours", "--steps", 300)
    assert completed.returncode == 0, completed.stderr
    assert "On groups held back from training" in completed.stdout
    assert [path.name for path in (tmp_path / "ours").iterdir()] == ["moves.onnx"]

    model_options = "--models", tmp_path / "ours"
    before = evaluate_moves(held_out)["segments"]["moves"]
    after = evaluate_moves(held_out, *model_options)["segments"]["moves"]
    assert before["fleche"]["f1"] == 0
    assert after["fleche"]["f1"] >= 0.5
    assert after["step_forward"]["f1"] > 0.85

    track = held_out.with_suffix(".npz")
    assert "fleche" in collect_move_names(invoke_cli_jsonl("moves", track, *model_options))
    rows = [row for row in csv.DictReader(held_out.read_text().splitlines()) if "fleche" in row["moves"]]
    touches = [f"--touch={row['fencer']}=on@{row['end_s']}" for row in rows]
    shipped_calls = invoke_cli_jsonl("analyze", track, *touches)
    trained_calls = invoke_cli_jsonl("analyze", track, *touches, *model_options)
    assert "fleche" not in collect_move_names(call["moves"] for call in shipped_calls)
    assert "fleche" in collect_move_names(call["moves"] for call in trained_calls)


def collect_move_names(timelines):
    return {move for timeline in timelines for side in SIDES for segment in timeline[side] for move in segment["moves"]}


def test_train_moves_invalid_paths_exit_2_without_writing(club_labels, tmp_path):
    def train_expecting_error(labels, output):
        return invoke_cli_expecting_error("train", "moves", labels, "-o", output)

    (tmp_path / "moves.onnx").write_text("last season's")
    assert "already exists" in train_expecting_error(club_labels[1], tmp_path)
    assert "cannot be written" in train_expecting_error(club_labels[1], tmp_path / "moves.onnx")
    assert (tmp_path / "moves.onnx").read_text() == "last season's"
    assert "gone.csv: No such file" in train_expecting_error(tmp_path / "gone.csv", tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_invalid_move_model_live_and_offline_exits_2(club_labels, grey_video, toy_models, tmp_path):
    expected = "moves.onnx: is not a model exported"
    directory = shutil.copytree(toy_models, tmp_path / "models")
    for invalid_model in (b"", SHIPPED_MOVES.read_bytes()[:5000], (directory / "pose.onnx").read_bytes()):
        (directory / "moves.onnx").write_bytes(invalid_model)
        assert expected in invoke_cli_expecting_error(
            "moves", club_labels[1].with_suffix(".npz"), "--models", directory
        )
    assert expected in run_cli_expecting_error("run", "--source", grey_video, "--models", directory, *LIVE_OPTIONS)


@pytest.mark.parametrize("is_alone", [False, True])
def test_moves_plot_draws_lane_for_each_visible_fencer(tmp_path, is_alone):
    bout = simulate_bout(900_020, [perform_marching_attack])
    attacker = bout.phrases[0].priority
    mask = np.where([not is_alone or side == attacker for side in ("left", "right")], 1, np.nan)[:, None, None]
    poses = simulate_poses(bout, SimulatedCamera(), np.random.default_rng(0), 0.3)
    write_track(tmp_path / "$5_^{$.npz", (replace(pose, xy=pose.xy * mask) for pose in poses))
    (moves,) = invoke_cli_jsonl("moves", tmp_path / "$5_^{$.npz", "--plot", tmp_path / "moves.svg")
    assert any("lunge" in segment["moves"] for segment in moves[attacker])
    lunge, hit = (
        [segment for segment in moves["lanes"][attacker] if segment["moves"] == [move]][-1] for move in ("lunge", "hit")
    )
    assert lunge["start_s"] < hit["end_s"]
    assert hit["start_s"] < lunge["end_s"]

    texts = [element.text for element in ElementTree.parse(tmp_path / "moves.svg").findall(".//{*}text")]
    expected_sides = {attacker} if is_alone else {"left", "right"}
    assert {text.split()[0] for text in texts if text.endswith(" feet")} == expected_sides
    assert texts.count("forward") >= 3
    assert str(tmp_path / "$5_^{$.npz") in texts


def test_moves_plot_path_is_input_leaves_it_unchanged(club_labels):
    track = club_labels[1].with_suffix(".npz")
    content = track.read_bytes()
    assert "must end in .png" in invoke_cli_expecting_error("moves", "--plot", track, track)
    assert track.read_bytes() == content
