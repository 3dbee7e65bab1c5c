"""Recovery from workers that are killed or suspended during a bout, and from a kill of the whole program."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from multiprocessing.context import SpawnProcess

import psutil
import pytest

from fera_live.core.fencing import HALT_S
from fera_live.history.store.database import Store
from fera_live.runtime.live.processes import PROCESSES
from fera_live.runtime.live.supervisor import MAX_RESTART_BURST
from tests.support.boxes import BoxEmulator
from tests.support.command import (
    COMMAND,
    LIVE_OPTIONS,
    get_latest_touch,
    invoke_cli,
    list_shared_memory,
    send_request,
    wait_for_processes,
    wait_until,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="signals process groups and reads /dev/shm")


def wait_for_recovery(tablet, problem, start_time_s):
    """Wait until `tablet` has shown `problem` after `start_time_s`, and no longer does. Benchmarks time this."""

    def has_recovered():
        samples = [problem in view["status"]["problems"] for time_s, view in tablet.views if time_s > start_time_s]
        return any(samples) and not samples[-1]

    wait_until(has_recovered, 20)


@pytest.mark.parametrize("fault", ["kill", "suspend"])
@pytest.mark.parametrize("name", PROCESSES)
def test_worker_restart_records_touch_once(fake_camera, start_run_with_tablet, name, fault):
    run, tablet = start_run_with_tablet("--source", 2, *fake_camera.options)
    fake_camera.flash_lamp()
    tablet.post_event(type="Decide", touch=tablet.wait_for_call(1)["id"], decision="right")

    worker = run.get_workers()[name]
    start_time_s = time.monotonic()
    getattr(worker, fault)()
    fake_camera.light_lamp()  # until the call, so that the result does not depend on the restart's duration
    wait_for_recovery(tablet, "link" if name == "display" else name, start_time_s)
    assert not worker.is_running()
    tablet.post_event(type="Decide", touch=tablet.wait_for_call(2)["id"], decision="right")
    fake_camera.update_state(lamp=None)
    time.sleep(HALT_S)  # a restarted capture process starts the halt when it detects the lamp

    fake_camera.light_lamp()
    tablet.wait_for_call(3)
    bout = tablet.wait_for_view(lambda view: get_latest_touch(view)["clip"])["bout"]
    assert [touch["decided"] for touch in bout["touches"]] == ["right", "right", None]
    assert bout["sheet"]["score"] == {"left": 0, "right": 2}
    run.stop_process()
    assert [call["point"] for call in run.calls] == ["right"] * 3
    assert run.stderr.count("restarting") == 1
    assert "Traceback" not in run.stderr


def test_display_restart_does_not_mark_old_call_current(fake_camera, start_run_with_tablet):
    run, tablet = start_run_with_tablet("--source", 2, *fake_camera.options)
    run.send_request("bouts/1", "PUT", {"kind": "pool"})
    fake_camera.flash_lamp()
    tablet.wait_for_call(1)
    run.send_request("controls", "POST", {"type": "RunClock", "running": True})
    tablet.wait_for_view(lambda view: not view["status"]["current"] and view["status"]["age_s"] >= 4)
    start_time_s = time.monotonic()
    run.get_workers()["display"].kill()
    wait_for_recovery(tablet, "link", start_time_s)
    tablet.wait_for_view(lambda view: view["status"].get("camera_fps"))
    assert not any(view["status"]["current"] for time_s, view in tablet.views if time_s > start_time_s)


@pytest.mark.parametrize("fault", ["kill", "suspend"])
def test_box_worker_restart_records_untimed_touch(fake_camera, start_run_with_tablet, tmp_path, fault):
    with BoxEmulator("favero", tmp_path) as box:
        run, tablet = start_run_with_tablet("--source", 2, "--models", "built-in", "--box", box.address)
        tablet.wait_for_view(lambda view: view["status"]["boxed"] and view["status"]["now_s"] >= 1)
        start_time_s = time.monotonic()
        getattr(run.get_workers()["box"], fault)()
        box.register_hit("left")
        box.register_hit("right")
        wait_for_recovery(tablet, "no_box", start_time_s)
        touch = tablet.wait_for_call(1)
    assert touch["lamps"] == {"left": "on", "right": "on"}
    assert "the moment of the hit is not known" in touch["suggestion"]["call"]


def test_supervisor_crash_loop_throttles_restarts(fake_camera, start_run_with_tablet):
    run, tablet = start_run_with_tablet("--source", 2, *fake_camera.options)
    deadline = time.monotonic() + 4
    while time.monotonic() < deadline:
        if process := run.get_workers().get("moves"):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    assert run.process.poll() is None, run.stderr  # some kills land while the worker is being spawned
    assert run.stderr.count("the moves process stopped") == MAX_RESTART_BURST
    tablet.wait_for_problem("moves")
    fake_camera.light_lamp()
    assert tablet.wait_for_call(1)["suggestion"]["point"] == "right"


@pytest.mark.e2e
def test_supervisor_worker_dead_during_spawn_is_spawned_again(monkeypatch):
    start_process = SpawnProcess.start
    spawned_names = []

    def fail_first_spawn(process):
        spawned_names.append(process.name)
        if len(spawned_names) == 1:
            raise BrokenPipeError  # as when the child is killed before it reads its arguments
        start_process(process)

    monkeypatch.setattr(SpawnProcess, "start", fail_first_spawn)
    completed = invoke_cli("demo", "--simulated-poses", "--duration", 1, *LIVE_OPTIONS)
    assert completed.returncode == 0
    assert "Ready." in completed.stderr
    assert spawned_names.count(spawned_names[0]) == 2


def post_events_until_disconnected(url, acknowledged_points, acknowledged_decisions):
    """Post points, touches and decisions as fast as the server responds, and record those that it acknowledges."""
    with contextlib.suppress(OSError, HTTPException):
        while True:
            key = len(acknowledged_points)
            point = {"type": "Point", "side": "left", "change": 1}
            acknowledged_points[key] = json.loads(send_request(f"{url}bouts/1/acts?key={key}", "POST", point)[1])
            send_request(f"{url}controls", "POST", {"type": "Key", "side": "right", "lamp": "on"})
            for touch in json.loads(send_request(f"{url}bouts/1")[1])["bout"]["touches"][-1:]:
                decision = {"type": "Decide", "touch": touch["id"], "decision": "right"}
                assert send_request(f"{url}bouts/1/acts", "POST", decision)[0] == 200
                acknowledged_decisions[touch["id"]] = "right"


@pytest.mark.e2e
@pytest.mark.parametrize("kill_count", [3, pytest.param(100, marks=pytest.mark.soak)])
def test_run_sigkill_keeps_acknowledged_events(fake_camera, tmp_path, kill_count):
    command = [*COMMAND, "run", *LIVE_OPTIONS, "--source=2", *fake_camera.options, "--store", tmp_path / "store"]
    rng = random.Random(0)
    tokens = set()
    points = {}  # event id by idempotency key
    decisions = {}  # by touch id
    for index in range(kill_count):
        client = None
        with (
            ThreadPoolExecutor(1) as executor,
            subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process,
        ):
            try:
                if index % 5 == 1:  # kill it during start-up
                    time.sleep(rng.uniform(0, 1))
                else:
                    url = next(line for line in process.stderr if "On this machine" in line).split()[-1]
                    tokens.add(url.split("/")[-2])
                    client = executor.submit(post_events_until_disconnected, url, points, decisions)
                    time.sleep(rng.uniform(0, 4.5))
                children = psutil.Process(process.pid).children()
                shared_memory = list_shared_memory(process.pid)
            finally:
                os.killpg(process.pid, signal.SIGKILL)
        wait_for_processes(children)
        if client:
            client.result()  # raises any failure in the client's thread
            assert shared_memory
            assert not any(path.exists() for path in shared_memory)
        with Store(tmp_path / "store") as store:
            assert store.query_scalar("PRAGMA integrity_check") == "ok"
            assert store.query_scalar("SELECT count() FROM bouts") == 1
            rows = store.execute("SELECT CAST(key AS INTEGER), id FROM acts WHERE key NOT NULL")
            stored_points = [tuple(row) for row in rows]
            # The last point may be committed but not acknowledged. It is then sent again with the same key.
            assert stored_points[: len(points)] == list(points.items())
            assert len(stored_points) <= len(points) + 1
            assert dict(store.execute("SELECT id, decided FROM touches").fetchall()).items() >= decisions.items()
            assert len(list(store.temp_directory.iterdir())) <= 1
    assert len(tokens) == 1
    assert len(points) >= kill_count
    assert len(decisions) >= kill_count // 5
