"""`run --jsonl` with a closed or blocked reader, and after the referee's corrections."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from fera_live.history.store.database import Store
from fera_live.runtime.live.background_stream import BackgroundStream
from tests.support.command import COMMAND, LIVE_OPTIONS, wait_for_replay, wait_until

pytestmark = [pytest.mark.e2e, pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX pipes and signals")]


def fill_pipe(descriptor):
    os.set_blocking(descriptor, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(descriptor, b"\n" * 4096)
    os.set_blocking(descriptor, True)


@pytest.fixture
def pipe():
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor) as reader, os.fdopen(write_descriptor, "w") as writer:
        yield reader, writer


@pytest.fixture
def launch_run(grey_video, toy_models, tmp_path):
    """Start a run of two touches, with the given `subprocess.Popen` options."""
    processes = []

    def launch_process(*arguments, **options):
        arguments += "--source", grey_video, "--models", toy_models, "--store", tmp_path / "store", "--lm=none"
        touches = "--touch=left=on@0.3", "--touch=right=on@2.5"
        processes.append(subprocess.Popen([*COMMAND, "run", *LIVE_OPTIONS, "--jsonl", *touches, *arguments], **options))
        return processes[-1]

    yield launch_process
    for process in processes:
        process.kill()
        process.communicate()


def count_stored_calls(tmp_path):
    with Store(tmp_path / "store") as store:
        return store.query_scalar("SELECT count() FROM touches WHERE call NOT NULL")


def test_run_closed_stdout_stores_every_touch(launch_run, pipe, tmp_path):
    reader, writer = pipe
    reader.close()
    process = launch_run(stdout=writer, stderr=subprocess.PIPE, text=True)
    assert "standard output failed (Broken pipe)" in process.communicate(timeout=120)[1]
    assert process.returncode == 0
    assert count_stored_calls(tmp_path) == 2


def test_run_blocked_stdout_and_stderr_stores_then_prints_every_touch(launch_run, pipe, tmp_path):
    reader, writer = pipe
    fill_pipe(writer.fileno())
    process = launch_run(stdout=writer, stderr=writer)
    writer.close()
    wait_until(lambda: count_stored_calls(tmp_path) == 2)
    assert [json.loads(line)["point"] for line in reader if line.startswith("{")] == ["left", "right"]
    assert process.wait(60) == 0


def test_run_blocked_stdout_exits_on_sigterm(launch_run, pipe, tmp_path):
    fill_pipe(pipe[1].fileno())
    process = launch_run("--duration=600", stdout=pipe[1], stderr=subprocess.PIPE, text=True)
    wait_until(lambda: count_stored_calls(tmp_path) == 2)
    process.send_signal(signal.SIGTERM)
    assert "standard output is blocked; some calls were not printed" in process.communicate(timeout=60)[1]
    assert process.returncode == 0


def test_run_launched_without_stdout_stores_every_touch(launch_run, tmp_path):
    assert launch_run(preexec_fn=lambda: os.close(1)).wait(120) == 0
    assert count_stored_calls(tmp_path) == 2


def test_background_stream_full_non_blocking_pipe_loses_no_text(pipe):
    reader, writer = pipe
    os.set_blocking(writer.fileno(), False)
    stream = BackgroundStream(writer)
    lines = [f"{index:0999}\n" for index in range(200)]
    stream.writelines(lines)
    assert not stream.drain_queue(0)
    threading.Thread(target=lambda: stream.drain_queue(60) and writer.close()).start()
    assert reader.readlines() == lines


def test_run_corrected_touch_prints_next_revision(start_live_process, grey_video, toy_models):
    def post_event(**event):
        status, body, _ = process.send_request("bouts/1/acts", "POST", event)
        assert status == 200, body
        return json.loads(body)

    options = "--models", toy_models, "--lm=none", "--touch=left=on@1", "--duration=600"
    process = start_live_process("run", "--source", grey_video, *options)
    with process.open_websocket() as websocket:
        touch = wait_for_replay(websocket)
    wait_until(lambda: process.calls)
    event_id = post_event(type="Correct", touch=touch["id"], lamps={"left": "none", "right": "on"})
    wait_until(lambda: len(process.calls) == 2)
    assert process.send_request(f"bouts/1/acts/{event_id}", "DELETE")[0] == 200
    wait_until(lambda: len(process.calls) == 3)
    process.stop_process()
    assert [(call["id"], call["revision"], call["point"]) for call in process.calls] == [
        ("00001.000", 0, "left"),
        ("00001.000", 1, "right"),
        ("00001.000", 2, "left"),
    ]
