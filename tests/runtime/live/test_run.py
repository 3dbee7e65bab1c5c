"""End-to-end runs of `run`, `demo` and `bench`."""

import json
import os
import re
import signal
import sys
import threading
import time

import psutil
import pytest

from fera_live.analysis.referee.stage import DEADLINE_S
from fera_live.cli.live import DEMO_SEED
from fera_live.runtime.live.processes import PROCESSES
from fera_live.sources.simulator.bout import simulate_bout
from tests.support import command
from tests.support.command import (
    get_latest_touch,
    invoke_cli_jsonl,
    list_shared_memory,
    run_cli,
    wait_for_processes,
    wait_for_replay,
    wait_for_view,
    wait_until,
)
from tests.support.servers import create_mjpeg_camera, run_server

SHORT_DEMO_SEED = 86  # its first two touches are at 6 s and 15 s; those of DEMO_SEED are at 12 s and 33 s

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /dev/shm and signals a process group")


@pytest.fixture
def short_demo(start_live_process, monkeypatch):
    """`demo --simulated-poses` with `SHORT_DEMO_SEED`."""
    script = f"from fera_live.cli import live, main; live.DEMO_SEED = {SHORT_DEMO_SEED}; main()"
    monkeypatch.setattr(command, "COMMAND", [sys.executable, "-c", script])
    return start_live_process("demo", "--simulated-poses")


def assert_calls_match(calls, phrases, min_decided_count):
    """Assert one call per phrase, none with a wrong priority, and at least `min_decided_count` that do not abstain."""
    for call, phrase in zip(calls, phrases, strict=True):
        assert call["time_s"] == pytest.approx(phrase.touch.time_s, abs=0.1)
        assert call["lamps"] == phrase.touch.lamps
        assert call["priority"] in (phrase.priority, "unknown")
    assert sum(call["priority"] != "unknown" for call in calls) >= min_decided_count


def count_dropped_frames(process, name):
    match = re.search(rf"(\d+) by {name}", process.stderr)
    return int(match[1]) if match else 0


def test_run_without_dropped_frames_matches_analyze(start_live_process, foil_clip, tmp_path):
    clip, options = foil_clip
    options += ("--touch", "left=on@2.6,right=on@2.7")
    for speed in (0.5, 0.25, 0.1):  # a busy machine needs slower playback to drop nothing
        store = tmp_path / f"store-{speed}"
        process = start_live_process("run", "--source", clip, *options, "--speed", speed, "--store", store)
        assert process.wait_for_exit() == 0
        if not any(count_dropped_frames(process, name) for name in ("capture", "pose", "moves")):
            break
    assert process.calls == invoke_cli_jsonl("analyze", clip, *options)
    assert [call["time_s"] for call in process.calls] == [2.6, 5.2]
    assert all(call["moves"]["left"] and call["moves"]["right"] for call in process.calls)
    assert len(list(store.glob("clips/*.mp4"))) == 2


def test_run_stalled_pose_abstains_and_keeps_replay(start_live_process, foil_clip, tmp_path):
    clip, options = foil_clip
    process = start_live_process("run", "--source", clip, *options, "--store", tmp_path / "runs")
    pose = process.get_workers()["pose"]
    with process.open_websocket() as websocket:
        wait_for_view(websocket, lambda view: view["status"]["now_s"] >= 4)
        pose.suspend()
        wait_for_replay(websocket)
    process.stop_process()
    assert process.process.returncode == 0
    (call,) = process.calls
    assert call["point"] == "right"
    assert call["priority"] == "unknown"
    assert list(tmp_path.glob("runs/clips/*.mp4"))


def test_run_lagging_stage_reports_dropped_frames(start_live_process, grey_video):
    # The 90 frames arrive at 600 fps, which is faster than the detector runs.
    process = start_live_process("run", "--source", grey_video, "--models=built-in", "--speed=20", "--duration=1.5")
    assert process.wait_for_exit() == 0
    assert count_dropped_frames(process, "pose") > 15
    assert "restarting" not in process.stderr


def test_run_capture_stall_and_early_stop_keep_touch_and_replay(start_live_process, foil_clip, tmp_path):
    clip, options = foil_clip
    process = start_live_process("run", "--source", clip, *options, "--store", tmp_path / "runs")
    # The supervisor is suspended too, so that the watchdog cannot turn an overlong sleep into a restart.
    stalled_processes = [psutil.Process(process.process.pid), process.get_workers()["capture"]]
    with process.open_websocket() as websocket:
        wait_for_view(websocket, lambda view: view["status"]["now_s"] >= 4)
        for stalled_process in stalled_processes:
            stalled_process.suspend()
        time.sleep(0.35)
        for stalled_process in reversed(stalled_processes):
            stalled_process.resume()
        wait_until(lambda: process.calls)
        process.stop_process()
    assert [call["point"] for call in process.calls] == ["right"]
    assert list(tmp_path.glob("runs/clips/*.mp4"))


def test_run_stream_disconnect_is_reported_and_recovers(start_live_process, toy_models):
    is_connected = threading.Event()
    is_connected.set()
    with run_server(create_mjpeg_camera(is_connected)) as address:
        process = start_live_process("run", "--source", f"http://club:secret@{address}/video", "--models", toy_models)
        with process.open_websocket() as websocket:
            wait_for_view(websocket, lambda view: view["status"]["fps"] > 15)
            is_connected.clear()
            wait_for_view(websocket, lambda view: view["status"]["problems"] == ["no_picture"])
            is_connected.set()
            wait_for_view(websocket, lambda view: view["status"]["fps"] > 15)
            process.send_request("controls", "POST", {"type": "Key", "side": "left", "lamp": "on"})
            wait_for_view(websocket, lambda view: get_latest_touch(view).get("clip"))
        process.stop_process()
    assert [call["source"] for call in process.calls] == [f"http://{address}"]
    assert "secret" not in process.stderr


@pytest.mark.smoke
def test_demo_offline_calls_with_built_in_models(start_live_process):
    demo = start_live_process("demo", "--confidence", 0)
    wait_until(lambda: demo.calls)
    assert_calls_match(demo.calls[:1], simulate_bout(DEMO_SEED).phrases[:1], min_decided_count=1)
    assert all(demo.calls[0]["moves"].values())
    assert "Poses come from the built-in detector and pose model" in demo.stderr
    assert "cannot fetch" not in demo.stderr
    assert json.loads(demo.send_request("models")[1])["built_in"]


@pytest.mark.smoke
def test_demo_all_workers_killed_records_each_touch_once(short_demo):
    wait_until(lambda: short_demo.calls)
    for worker in short_demo.get_workers().values():
        worker.kill()
    wait_until(lambda: len(short_demo.calls) >= 2)
    with short_demo.open_websocket() as websocket:
        touch = wait_for_replay(websocket)
    assert_calls_match(short_demo.calls, simulate_bout(SHORT_DEMO_SEED).phrases[:2], min_decided_count=1)
    assert "poses come from the simulator" in short_demo.stderr_lines[0]
    assert touch["number"] == 2
    assert touch["suggestion"]["call"] == short_demo.calls[1]["call"]


@linux_only
@pytest.mark.parametrize(
    ("send_signal", "expected_exit_code"),
    [
        (lambda pid: os.killpg(pid, signal.SIGINT), 0),
        (lambda pid: os.killpg(pid, signal.SIGHUP), 0),
        (lambda pid: os.kill(pid, signal.SIGTERM), 0),
        (lambda pid: os.kill(pid, signal.SIGKILL), -9),
    ],
    ids=["Ctrl-C", "terminal closed", "terminated", "killed"],
)
def test_demo_stop_signal_leaves_no_process_or_shared_memory(start_live_process, send_signal, expected_exit_code):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, the command would inherit SIG_IGN and keep it
    demo = start_live_process("demo")
    children = demo.get_child_processes()
    (ring_path,) = list_shared_memory(demo.process.pid)
    assert len(children) >= len(PROCESSES)
    send_signal(demo.process.pid)
    assert demo.wait_for_exit() == expected_exit_code
    wait_for_processes(children)
    assert not ring_path.exists()
    assert "fera_live" not in demo.stderr  # a traceback would contain the package's path


def test_run_during_startup_serves_preview(start_live_process, grey_video, toy_models):
    process = start_live_process("run", "--source", grey_video, "--models", toy_models, ready_text="On this machine")
    process.get_workers()["pose"].suspend()
    with process.open_websocket() as websocket:
        assert json.loads(websocket.recv(30))["status"]["problems"] == ["starting"]
        websocket.send("small")
        assert wait_until(lambda: isinstance(websocket.recv(30), bytes))
    assert "Ready." not in process.stderr


@pytest.mark.e2e
def test_bench_reports_every_stage_and_call_latency(foil_clip, tmp_path):
    completed = run_cli("bench", "--source", foil_clip[0], *foil_clip[1], "--json", "--plot", tmp_path / "bench.svg")
    result = json.loads(completed.stdout)
    stages = {stage["stage"]: stage for stage in result["stages"]}
    assert list(stages) == ["capture", "pose", "moves", "touch", "referee", "recorder", "display"]
    assert all(stage["per_second"] > 0 for stage in stages.values())
    assert 0 < stages["pose"]["busy_ms"]["p50"] <= stages["pose"]["delay_ms"]["p50"]
    assert list(stages["pose"]["delay_ms"]) == ["p50", "p95", "p99", "max", "n"]
    latencies_ms = result["latencies_ms"]
    call_latency_ms = latencies_ms["touch closed to call"]["max"]
    assert latencies_ms["first lamp to call"]["max"] > 325 + call_latency_ms  # it includes the lockout
    # The moves' watermark must release the call, not the referee's deadline. Benchmarks measure the actual latency.
    assert latencies_ms["first lamp to call"]["max"] < 1000 * DEADLINE_S
    assert result["unshown"] == 0
    assert "first lamp to call" in (tmp_path / "bench.svg").read_text()
    assert result["both_fencers_seen"] > 0.5
    assert result["memory_mb"] > sum(stage["memory_mb"] for stage in stages.values())


@pytest.mark.soak
def test_demo_full_bout_records_each_touch_once(start_live_process):
    bout = simulate_bout(DEMO_SEED)
    demo = start_live_process("demo")
    assert demo.wait_for_exit(bout.t[-1] + 60) == 0
    assert_calls_match(demo.calls, bout.phrases, min_decided_count=len(bout.phrases) // 2)


@pytest.mark.parametrize("name", PROCESSES)
def test_demo_frozen_worker_is_restarted(short_demo, name):
    wait_until(lambda: short_demo.calls)
    worker = short_demo.get_workers()[name]
    worker.suspend()
    wait_until(lambda: len(short_demo.calls) >= 2)
    assert not worker.is_running()
    assert_calls_match(short_demo.calls[:2], simulate_bout(SHORT_DEMO_SEED).phrases[:2], min_decided_count=2)
