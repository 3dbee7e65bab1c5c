"""Tests model downloads against a local fake hub. The client reads HF_ENDPOINT on import, so most use a subprocess."""

import socket
import subprocess
import sys
import time

import pytest

from fera_live.analysis.model_selection import paths
from fera_live.analysis.model_selection.download import DETECTOR_ARCHIVES, POSE_ARCHIVES
from fera_live.core.errors import DeviceError
from fera_live.core.files import get_cache_directory, write_atomically
from tests.support import toy_models as toy
from tests.support.command import run_cli, run_cli_expecting_error
from tests.support.servers import create_hub_handler, create_model_archive, run_server

RTMDET, YOLOX = DETECTOR_ARCHIVES


@pytest.fixture
def requests():
    return []


@pytest.fixture
def hub_files(monkeypatch, requests):
    files = {
        RTMDET: create_model_archive(toy.build_detector()),
        YOLOX: create_model_archive(toy.build_detector(is_yolox=True)),
        **dict.fromkeys(POSE_ARCHIVES.values(), create_model_archive(toy.build_pose_model())),
    }
    with run_server(create_hub_handler(files, requests)) as address:
        monkeypatch.setenv("HF_ENDPOINT", f"http://{address}")
        yield files


def read_cached_models():
    return {path.name: path.read_bytes() for path in get_cache_directory("models").iterdir()}


def test_fetch_all_or_one_size_saves_models_with_progress(hub_files, monkeypatch):
    monkeypatch.setenv("TQDM_POSITION", "-1")  # makes huggingface_hub show progress bars without a terminal
    result = run_cli("models", "fetch")
    assert result.returncode == 0
    assert result.stdout == ""
    assert "100%" in result.stderr
    pose_models = {f"pose-{size}.onnx": toy.build_pose_model() for size in "tsm"}
    assert read_cached_models() == {"detector.onnx": toy.build_detector()} | pose_models
    run_cli("models", "fetch", "--size", "t")
    assert read_cached_models().keys() == {"detector.onnx", "pose-t.onnx"}


def test_fetch_preloaded_client_with_huge_timeouts_sends_no_telemetry(hub_files, requests, monkeypatch):
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY", raising=False)
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        monkeypatch.setenv(name, str(10**9))
    program = "import huggingface_hub.file_download, fera_live.cli; fera_live.cli.main()"
    subprocess.run([sys.executable, "-c", program, "models", "fetch", "--size", "t"], check=True)
    assert read_cached_models().keys() == {"detector.onnx", "pose-t.onnx"}
    assert {"torch" in agent for agent in requests} == {False}


def test_fetch_without_rtmdet_falls_back_to_yolox(hub_files):
    del hub_files[RTMDET]
    assert run_cli("models", "fetch").returncode == 0
    assert read_cached_models()["detector.onnx"] == toy.build_detector(is_yolox=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("download", "expected_error"),
    [
        (create_model_archive(toy.build_detector()), "is not an RTMPose model"),
        (b"<html>", "not a zip file"),
        (None, "was not found"),
    ],
    ids=["wrong tensors", "no archive", "missing"],
)
def test_fetch_invalid_download_preserves_cache(hub_files, download, expected_error):
    before = dict.fromkeys(("detector.onnx", "pose-t.onnx", "pose-m.onnx"), b"a previous model")
    for name, content in before.items():
        write_atomically(get_cache_directory("models") / name, content)
    hub_files |= {RTMDET: None, POSE_ARCHIVES["m"]: download}
    result = run_cli("models", "fetch", "--size", "m")
    assert result.returncode == 2
    assert expected_error in result.stderr.splitlines()[-1]
    assert read_cached_models() == before


def test_run_with_cached_models_sends_no_request(hub_files, requests, start_live_process, grey_video):
    assert start_live_process("run", "--source", grey_video, "--duration", 0.2).wait_for_exit() == 0
    assert len(read_cached_models()) == 4
    requests.clear()
    assert start_live_process("run", "--source", grey_video, "--duration", 0.2).wait_for_exit() == 0
    assert not requests


@pytest.mark.slow
def test_track_offline_uses_built_in_models_with_hint(grey_video, tmp_path):
    result = run_cli("track", grey_video, "-o", tmp_path / "track.npz")
    assert result.returncode == 0
    assert "built-in detector and pose model" in result.stderr
    assert "fera-live models fetch" in result.stderr


def test_resolve_unresponsive_hub_times_out(monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        monkeypatch.setattr(
            "huggingface_hub.hf_hub_url", lambda *_: f"http://127.0.0.1:{silent_server.getsockname()[1]}/"
        )
        monkeypatch.setattr(paths, "HUB_TIMEOUT_S", 0.2)
        assert paths.resolve_pose_models(None) == paths.SHIPPED_POSE
    assert "timed out after 0.2 s" in caplog.text


def test_resolve_after_slow_failure_skips_download(monkeypatch):
    attempts = []

    def stall_download(*_, **__):
        attempts.append(time.sleep(0.05))
        raise DeviceError("the download stalled")

    monkeypatch.setattr(paths, "fetch_models", stall_download)
    for slow_s, expected_attempt_count in ((5, 1), (0.01, 2), (0.01, 2)):
        monkeypatch.setattr(paths, "SLOW_FAILURE_S", slow_s)
        assert paths.resolve_pose_models(None) == paths.SHIPPED_POSE
        assert len(attempts) == expected_attempt_count


@pytest.mark.slow
def test_analyze_built_in_models_sends_no_request(hub_files, requests, grey_video):
    assert run_cli("analyze", grey_video, "--touch", "left=on@1", "--models", "built-in").returncode == 0
    assert not requests


def test_fetch_offline_suggests_models_option():
    assert "--models DIR" in run_cli_expecting_error("models", "fetch")
