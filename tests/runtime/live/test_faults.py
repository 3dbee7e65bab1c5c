"""Faults in a live run's environment: the camera, the network, the disk, the clock, and a second instance."""

import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from websockets.sync.client import connect

from fera_live.core.lockout import MAX_LAMP_DELAY_S
from fera_live.formats.profile import read_profile
from fera_live.history.store.clock_jumps import DAY_S
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.demo import DEMO_CAMERA
from fera_live.sources.simulator.render import render_bout
from tests.support.command import (
    LIVE_OPTIONS,
    get_latest_touch,
    invoke_cli_expecting_error,
    run_cli_expecting_error,
    wait_until,
)
from tests.support.servers import create_mjpeg_camera, run_server
from tests.support.videos import write_video

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="signals a process group, or mounts a small disk")


def has_video(view):
    return view["status"]["problems"][:1] == ["nobody"] and view["status"]["camera_fps"] > 10


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("unplugged", "returned no frame"),
        ("frozen", "is frozen or covered: every frame is identical"),
        ("blocked", "read timed out after 4 s"),
    ],
)
def test_camera_failure_is_reported_and_recovers(fake_camera, start_run_with_tablet, fault, cause):
    process, tablet = start_run_with_tablet("--source", 2, *fake_camera.options)
    fake_camera.update_state(camera=fault)
    tablet.wait_for_problem("no_picture")
    start_time_s = time.monotonic()
    wait_until(lambda: cause in process.stderr)
    time.sleep(2)  # covers one failed retry
    assert all("no_picture" in view["status"]["problems"] for time_s, view in tablet.views if time_s > start_time_s)
    fake_camera.update_state(camera="on")
    tablet.wait_for_view(has_video)
    time.sleep(MAX_LAMP_DELAY_S)  # the left lamps are unknown until they have been seen dark for one lockout
    fake_camera.light_lamp()
    assert tablet.wait_for_call(1)["suggestion"]["point"] == "right"


def test_camera_slow_open_warns_and_starts(fake_camera, start_run_with_tablet):
    fake_camera.update_state(opening_s=7)
    process, _ = start_run_with_tablet("--source", 2, *fake_camera.options)
    assert "camera 2: is slow to open" in process.stderr_lines[0]


def test_camera_resolution_change_keeps_touches_and_replays(fake_camera, start_run_with_tablet):
    process, tablet = start_run_with_tablet("--source", 2, *fake_camera.options)
    for count, size in enumerate([(1920, 1080), (321, 241)], 1):
        fake_camera.update_state(size=size)
        time.sleep(3 * MAX_LAMP_DELAY_S)  # the lamp reader restarts, and must see the lamps dark for one lockout
        fake_camera.flash_lamp()
        assert tablet.wait_for_call(count)["suggestion"]["point"] == "right"
        tablet.wait_for_view(lambda view: get_latest_touch(view)["clip"])
    assert "restarting" not in process.stderr


def test_stream_stall_is_reported_and_recovers(start_run_with_tablet, toy_models):
    is_connected = threading.Event()
    is_connected.set()
    is_streaming = threading.Event()
    is_streaming.set()
    with run_server(create_mjpeg_camera(is_connected, is_streaming)) as address:
        process, tablet = start_run_with_tablet("--source", f"http://{address}/video", "--models", toy_models)
        is_streaming.clear()
        tablet.wait_for_problem("no_picture")
        wait_until(lambda: "trying again" in process.stderr)
        is_streaming.set()
        tablet.wait_for_view(lambda view: view["status"]["camera_fps"] > 15)
        is_connected.clear()
        process.stop_process()


@linux_only
def test_full_disk_keeps_decisions_and_replays_recover(fake_camera, start_run_with_tablet, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount_prefix = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=60m disk "$0" && exec "$@"', disk]
    if subprocess.run([*mount_prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    process, tablet = start_run_with_tablet(
        "--source", 2, *fake_camera.options, "--store", disk, command_prefix=mount_prefix
    )
    filler = Path(f"/proc/{process.process.pid}/root{disk}/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(70 * 10**6))
    tablet.wait_for_problem("disk")
    fake_camera.flash_lamp()
    touch = tablet.wait_for_call(1)
    for _, decision in itertools.product(range(150), ("left", "right")):
        tablet.post_event(type="Decide", touch=touch["id"], decision=decision)
    assert touch["clip"] is None
    assert not list(filler.with_name("clips").iterdir())
    filler.unlink()
    fake_camera.light_lamp()
    tablet.wait_for_call(2)
    view = tablet.wait_for_view(lambda view: get_latest_touch(view)["clip"])
    assert [touch["decided"] for touch in view["bout"]["touches"]] == ["right", None]
    assert "restarting" not in process.stderr


def test_wall_clock_jump_keeps_touches_and_clips(fake_camera, start_run_with_tablet, tmp_path):
    clips = tmp_path / "store/clips"
    clips.mkdir(parents=True)
    (clips / "20250101-120000-abcdef-00001.000.mp4").write_text("from another day")
    process, tablet = start_run_with_tablet("--source", 2, *fake_camera.options, "--store", clips.parent)
    for count, days in enumerate([-400, 400], 1):
        fake_camera.update_state(clock_s=days * DAY_S)
        fake_camera.flash_lamp()
        tablet.wait_for_call(count)
        status = tablet.wait_for_view(lambda view: get_latest_touch(view)["clip"])["status"]
        assert status["current"]
        assert status["age_s"] < 10
    process.get_workers()["display"].kill()  # it enforces retention when it starts
    wait_until(lambda: any(clip.stat().st_mtime > time.time() + DAY_S for clip in clips.iterdir()))
    time.sleep(0.3)
    assert len(list(clips.iterdir())) == 3


@linux_only
def test_system_suspend_stops_bout_clock_without_restarts(fake_camera, start_run_with_tablet):
    process, tablet = start_run_with_tablet("--source", 2, *fake_camera.options)
    process.send_request("bouts/1", "PUT", {"kind": "pool"})
    tablet.wait_for_view(lambda view: view["bout"]["format"]["periods"])
    process.send_request("controls", "POST", {"type": "RunClock", "running": True})
    tablet.wait_for_view(lambda view: view["status"]["clock"]["running"])
    workers = process.get_workers()
    os.killpg(process.process.pid, signal.SIGSTOP)
    time.sleep(7)
    os.killpg(process.process.pid, signal.SIGCONT)
    clock = tablet.wait_for_view(lambda view: has_video(view) and view["status"]["now_s"] > 7)["status"]["clock"]
    assert not clock["running"]
    assert clock["left_s"] > 177
    fake_camera.light_lamp()
    tablet.wait_for_call(1)
    assert process.get_workers() == workers


def test_stalled_client_is_disconnected_without_blocking_others(fake_camera, start_run_with_tablet):
    process, tablet = start_run_with_tablet("--source", 2, *fake_camera.options)
    display = process.get_workers()["display"]
    url = urlsplit(process.url)
    client_socket = socket.socket()
    client_socket.connect((url.hostname, url.port))
    with connect(
        f"ws://{url.netloc}{url.path}live", sock=client_socket, max_queue=1, ping_interval=None, close_timeout=0
    ) as stalled_client:
        stalled_client.send("large")
        fake_camera.light_lamp()
        tablet.wait_for_call(1)
        port = client_socket.getsockname()[1]

        def is_connected():
            connections = display.net_connections()
            return any(
                connection.raddr and connection.raddr.port == port and connection.status == "ESTABLISHED"
                for connection in connections
            )

        assert is_connected()
        wait_until(lambda: not is_connected(), 25)
    assert all("link" not in view["status"]["problems"] for _, view in tablet.views)


def test_two_instances_have_separate_port_profile_and_bout(fake_camera, start_run_with_tablet, tmp_path):
    first, first_tablet = start_run_with_tablet(
        "--source", 2, *fake_camera.options, "--profile", tmp_path / "a/piste.toml"
    )
    second, second_tablet = start_run_with_tablet(
        "--source", 3, *fake_camera.options, "--profile", tmp_path / "b/piste.toml"
    )
    fake_camera.light_lamp(camera=3)
    second_tablet.post_event(type="Decide", touch=second_tablet.wait_for_call(1)["id"], decision="right")
    assert first_tablet.view["bout"]["touch_count"] == 0
    assert second.send_request(f"http://{urlsplit(second.url).netloc}{urlsplit(first.url).path}")[0] == 403
    error_message = invoke_cli_expecting_error("run", *LIVE_OPTIONS, "--profile", tmp_path / "a/piste.toml")
    assert "another fera-live is running that piste" in error_message
    port = urlsplit(first.url).port
    error_message = invoke_cli_expecting_error("run", *LIVE_OPTIONS, "--models=built-in", "--port", port)
    assert "cannot serve the page there (Address already in use)" in error_message


def test_second_instance_after_crash_keeps_profile_and_urls(fake_camera, start_live_process, tmp_path):
    def start_instance():
        return start_live_process("run", "--models", "built-in", use_default_port=True)

    first = start_instance()
    second = start_instance()
    for camera, process in enumerate((first, second), 2):
        assert process.send_request("profile", "PUT", {"camera": camera})[0] == 200
    assert [read_profile(tmp_path / f"home/fera-live/{name}.toml").camera for name in ("piste", "piste-2")] == [2, 3]
    first.stop_process()
    second.kill_process_group()
    options = "--models=built-in", "--source=7", "--profile", tmp_path / "home/fera-live/piste-2.toml"
    assert "not found" in run_cli_expecting_error("run", *LIVE_OPTIONS[:3], *options)
    restarted = start_instance()
    assert "piste-2.toml" in restarted.stderr_lines[0]
    assert restarted.url == second.url


def test_run_fencers_not_visible_abstains_with_reason(start_live_process, tmp_path):
    bout = simulate_bout(7, fps=20)
    t = bout.t[bout.t < 9]
    joints = bout.joints[bout.t < 9].copy()
    joints[:, 1, :, 0] += 12 * np.clip(t - 1.8, 0, 1)[:, None]  # the right fencer leaves the frame
    joints[t > 6, 0, :, 0] -= 12
    frames = {
        frame.t: frame.pixels
        for frame in render_bout(bout._replace(t=t, joints=joints), DEMO_CAMERA._replace(follow_gain=0))
    }
    video = write_video(tmp_path / "leaving.mp4", list(frames), lambda time_s: frames[time_s][::2, ::2].copy())
    reasons = {
        0.9: "in the first second",
        2.9: "the right fencer was not seen",
        5.5: "the right fencer was not seen",
        8.5: "the fencers were not seen",
    }
    touches = [f"--touch=left=on@{time_s},right=on@{time_s}" for time_s in reasons]
    process = start_live_process(
        "run", "--source", video, "--models", "built-in", "--confidence", 0, "--speed", 1.5, *touches
    )
    assert process.wait_for_exit() == 0
    for call, reason in zip(process.calls, reasons.values(), strict=True):
        assert call["priority"] == "unknown"
        assert call["point"] == "unknown"
        assert reason in call["call"]
