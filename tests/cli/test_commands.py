"""The commands' argument errors and documented output."""

import contextlib
import json
import os
import shutil
import socket
import subprocess

import numpy as np
import pytest

from fera_live.formats.track import write_track
from fera_live.history.store.database import Store
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.camera import SimulatedCamera, simulate_poses
from fera_live.sources.simulator.phrase_scripts import perform_marching_attack
from tests.support.command import (
    COMMAND,
    LIVE_OPTIONS,
    invoke_cli,
    invoke_cli_expecting_error,
    invoke_cli_jsonl,
    run_cli_expecting_error,
    run_cli_jsonl,
)

TOUCH = ("--touch", "left=on@1")
PHRASE = {
    "timeline": {"left": [{"start_s": 0.5, "end_s": 1, "moves": ["lunge", "hit"], "blade": "6"}], "right": []},
    "lamps": {"left": {"state": "on", "time_s": 0.95}, "right": {"state": "off_target", "time_s": 1.1}},
}


@pytest.fixture
def timeline(tmp_path):
    (tmp_path / "phrase.json").write_text(json.dumps(PHRASE))
    return tmp_path / "phrase.json"


@pytest.fixture(params=["analyze", "track", "moves", "run", "bench"])
def build_video_command(request, tmp_path):
    """A function from a video's path to the arguments of each command that accepts one."""
    return lambda video: {
        "analyze": ("analyze", video, *TOUCH),
        "track": ("track", video, "-o", tmp_path / "out.npz"),
        "moves": ("moves", video),
        "run": ("run", "--source", video, *LIVE_OPTIONS),
        "bench": ("bench", "--source", video),
    }[request.param]


def test_video_command_missing_file_exits_2(build_video_command, tmp_path):
    # In a subprocess, so that each command is also run once from a fresh interpreter.
    assert "gone.mp4: no such file" in run_cli_expecting_error(*build_video_command(tmp_path / "gone.mp4"))


@pytest.mark.parametrize(("name", "cause"), [("notes.mp4", "is not a video"), ("notes.txt", "contains no video")])
def test_video_command_non_video_file_exits_2(build_video_command, tmp_path, name, cause):
    (tmp_path / name).write_text("Pool 3, piste 2\n" * 200)
    assert f"{name}: {cause}" in invoke_cli_expecting_error(*build_video_command(tmp_path / name))


def test_video_command_invalid_pose_model_exits_2(build_video_command, grey_video, toy_models, tmp_path):
    for name in ("pose.onnx", "detector.onnx"):
        shutil.copy(toy_models / "detector.onnx", tmp_path / name)
    error_line = invoke_cli_expecting_error(*build_video_command(grey_video), "--models", tmp_path)
    assert "pose.onnx: is not an RTMPose model" in error_line


def test_moves_incomplete_models_directory_exits_2(grey_video, tmp_path, monkeypatch):
    monkeypatch.setenv("FERA_LIVE_MODELS", str(tmp_path))
    assert "holds no model" in invoke_cli_expecting_error("moves", grey_video)
    (tmp_path / "pose.onnx").touch()
    assert "detector.onnx: no such file" in invoke_cli_expecting_error("moves", grey_video)


def test_run_missing_camera_exits_2_and_leaves_no_temporary_files(toy_models, tmp_path):
    options = "--models", toy_models, "--store", tmp_path / "store", *LIVE_OPTIONS
    assert "camera 57: not found" in run_cli_expecting_error("run", "--source", 57, *options)
    with Store(tmp_path / "store") as store:
        assert store.query_scalar("SELECT count() FROM runs") == 1
        assert not [path for path in store.pending_directory.iterdir() if path.is_dir()]
        assert not list(store.temp_directory.iterdir())


def test_demo_port_in_use_exits_2():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        error_line = run_cli_expecting_error("demo", "--simulated-poses", "--host", "127.0.0.1", "--port", port)
    assert f"port {port}: cannot serve" in error_line


def test_analyze_invalid_weapon_exits_2(timeline):
    assert "epee" in invoke_cli_expecting_error("analyze", timeline, "--weapon", "epee")


@pytest.mark.parametrize("value", ["85", "-0.1", "nan"])
def test_analyze_confidence_out_of_range_exits_2(timeline, value):
    assert "must be from 0 to 1" in invoke_cli_expecting_error("analyze", timeline, f"--confidence={value}")


def test_video_command_missing_or_late_touch_exits_2(grey_video, toy_models):
    assert "--lamps" in invoke_cli_expecting_error("analyze", grey_video)
    for arguments in (("analyze", grey_video), ("run", "--source", grey_video, *LIVE_OPTIONS)):
        error_line = invoke_cli_expecting_error(*arguments, "--models", toy_models, "--touch", "left=on@52")
        assert "before the touch at 52 s" in error_line


def test_box_overlong_name_exits_2():
    assert "is neither a recording of a box" in invoke_cli_expecting_error("box", "x" * 5000)


def test_track_output_is_video_leaves_it_unchanged(grey_video, tmp_path):
    video = shutil.copy(grey_video, tmp_path / "bout.mp4")
    assert "must end in .npz" in invoke_cli_expecting_error("track", video, "-o", video)
    assert video.read_bytes() == grey_video.read_bytes()


def test_analyze_jsonl_prints_documented_fields(timeline):
    (call,) = run_cli_jsonl("analyze", timeline)
    assert call.pop("explanation")
    assert call == {
        "source": str(timeline),
        "id": "00000.950",
        "revision": 0,
        "time_s": 0.95,
        "hit_time_s": 0.95,
        "lamps": {"left": "on", "right": "off_target"},
        "priority": "left",
        "lean": "left",
        "confidence": 1.0,
        "point": "left",
        "call": "Attack from the left. Point left.",
        "articles": ["t.83.1", "t.89.4.a"],
        "explained_by": "model",
        "lm_lean": "left",
        "review": False,
        "disagreement": 0.0,
        "unseen": [],
        "trace": [
            {
                "time_s": 0.5,
                "side": "left",
                "action": "attack",
                "event": "starts",
                "priority": "left",
                "articles": ["t.83.1"],
            }
        ],
        "moves": {"left": [PHRASE["timeline"]["left"][0] | {"confidence": 1.0}], "right": []},
    }


def test_analyze_in_terminal_prints_call_above_progress_bar(grey_video, toy_models, monkeypatch):
    pty = pytest.importorskip("pty")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "300")
    screen, terminal = pty.openpty()
    arguments = ["analyze", grey_video, "--models", toy_models, *TOUCH]
    output = b""
    with subprocess.Popen([*COMMAND, *arguments], stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # Linux raises EIO once the other end is closed
            while chunk := os.read(screen, 4096):
                output += chunk
    os.close(screen)
    assert process.returncode == 0
    assert b"Reading video" in output
    assert f"\x1b[2K{grey_video}  1.00 s".encode() in output  # ESC[2K erases the progress bar's line


def test_analyze_invalid_input_continues_with_others(timeline, tmp_path):
    completed = invoke_cli("analyze", tmp_path / "gone.json", timeline)
    assert completed.returncode == 2
    assert completed.stderr.count("\n") == 1
    assert "Point left." in completed.stdout


def test_track_input_in_pixels_or_metres_gives_same_results(tmp_path):
    bout = simulate_bout(900_020, [perform_marching_attack])
    (phrase,) = bout.phrases
    write_track(tmp_path / "pixels.npz", simulate_poses(bout, SimulatedCamera(), np.random.default_rng(0), 0.3))
    track = dict(np.load(tmp_path / "pixels.npz"))
    np.savez(tmp_path / "metres.npz", t=track["t"], xy=track["xy"] / 128, camera_x=track["camera_x"] / 128)
    tracks = tmp_path / "pixels.npz", tmp_path / "metres.npz"

    pixels, metres = invoke_cli_jsonl("moves", *tracks)
    assert pixels[phrase.priority] == metres[phrase.priority]
    assert any("lunge" in segment["moves"] for segment in pixels[phrase.priority])
    touch = f"left=on@{phrase.touch.time_s:.2f},right=on@{phrase.touch.time_s:.2f}"
    assert [call["point"] for call in invoke_cli_jsonl("analyze", *tracks, "--touch", touch)] == [phrase.priority] * 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["epee-851a76.mp4", "sabre-8afc13.mp4"], ids=["1080p in a crowd", "referee in front"])
def test_track_real_video_writes_source_pixel_coordinates(shared_directory, tmp_path, name):
    clips = shared_directory / "data/clips"
    clip = json.loads((clips / "clips.json").read_text())[name]
    completed = invoke_cli("track", clips / name, "-o", tmp_path / "out.npz", "--models", shared_directory / "models")
    assert completed.returncode == 0, completed.stderr
    track = np.load(tmp_path / "out.npz")
    for check in clip["fencers"]:
        hips = track["xy"][np.abs(track["t"] - check["t"]).argmin(), :, 11:13].mean(1) / (clip["width"], clip["height"])
        boxes = np.array([check["left"], check["right"]])
        assert ((boxes[:, :2] < hips) & (hips < boxes[:, 2:])).all(), check["t"]
