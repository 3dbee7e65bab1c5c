"""Runs the `fera-live` command, in a subprocess (`run_cli`, `LiveProcess`) or in this process (`invoke_cli`)."""

import contextlib
import json
import logging
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import psutil
import pytest
from websockets.sync.client import connect

COMMAND = [sys.executable, "-m", "fera_live"]
LIVE_OPTIONS = ("--no-browser", "--host", "127.0.0.1", "--port", "0")


def run_cli(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600)


def run_cli_jsonl(*arguments):
    return _parse_jsonl(run_cli(*arguments, "--jsonl"))


def run_cli_expecting_error(*arguments):
    return _get_error_line(run_cli(*arguments))


def invoke_cli(*arguments):
    """Like `run_cli`, but calls `main` in this process, which saves the start of an interpreter.

    Use `run_cli` where the test depends on signals, on PYTHONPATH, or on a variable that a library reads on import.
    """
    from fera_live.cli import main
    from fera_live.runtime import stage_factory

    with contextlib.ExitStack() as stack:
        # Real files, because a live command writes to their descriptors.
        stdout, stderr = (stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8")) for _ in range(2))
        stderr.reconfigure(errors="backslashreplace")
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        for load_network in (stage_factory.load_move_network, stage_factory.load_pose_networks):
            load_network.cache_clear()  # the key is a path, whose content a test may replace
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exit_info:
            patch.setattr(sys, "argv", ["fera-live", *map(str, arguments)])
            patch.setattr(sys, "stdout", stdout)
            patch.setattr(sys, "__stdout__", stdout)
            patch.setattr(sys, "stderr", stderr)
            patch.setattr(logging.root, "handlers", [])
            patch.setattr(threading, "excepthook", threading.excepthook)  # restores pytest's hook afterwards
            main()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, exit_info.value.code or 0, stdout.read(), stderr.read())


def invoke_cli_jsonl(*arguments):
    return _parse_jsonl(invoke_cli(*arguments, "--jsonl"))


def invoke_cli_expecting_error(*arguments):
    return _get_error_line(invoke_cli(*arguments))


def _parse_jsonl(completed):
    assert completed.returncode == 0, completed.stderr
    return [json.loads(line) for line in completed.stdout.splitlines()]


def _get_error_line(completed):
    """Assert that the command exited with 2 and printed only one line, on stderr, and return that line."""
    assert completed.returncode == 2, completed.stderr
    assert completed.stdout == ""
    assert completed.stderr.count("\n") == 1, completed.stderr
    return completed.stderr


def wait_until(condition, timeout_s=60):
    """Poll `condition`, and return its first truthy result."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was not met within {timeout_s} s"
        time.sleep(0.02)
    return result


def wait_for_processes(processes):
    """Wait until each `psutil.Process` has exited. An orphan stays a zombie if nothing reaps it."""

    def has_exited(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_exited, processes)), 10)


def list_shared_memory(pid):
    """Return the paths in /dev/shm that process `pid` has mapped, including any that are already unlinked."""
    paths = (mapping.path.removesuffix(" (deleted)") for mapping in psutil.Process(pid).memory_maps())
    return [Path(path) for path in paths if path.startswith("/dev/shm/")]


def send_request(url, method="GET", body=None, **headers):
    """Send `body` as JSON, and return the response's (status, body, headers)."""
    parts = urlsplit(url)
    with contextlib.closing(HTTPConnection(parts.netloc)) as connection:
        content = None if body is None else json.dumps(body).encode()
        connection.request(method, parts._replace(scheme="", netloc="").geturl(), content, headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers


class LiveProcess:
    """A live command in its own process group. The constructor returns once `ready_text` is on its stderr."""

    def __init__(self, command, *arguments, ready_text="Ready.", command_prefix=(), use_default_port=False):
        options = LIVE_OPTIONS[:3] if use_default_port else LIVE_OPTIONS
        if command == "history":
            ready_text = "On this machine"
        else:
            options += ("--jsonl",)
        self.process = subprocess.Popen(
            [*command_prefix, *COMMAND, command, *options, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.calls = []
        self.stderr_lines = []
        self._readers = [
            threading.Thread(target=lambda: [self.calls.append(json.loads(line)) for line in self.process.stdout]),
            threading.Thread(target=lambda: [self.stderr_lines.append(line) for line in self.process.stderr]),
        ]
        for reader in self._readers:
            reader.start()
        try:
            wait_until(lambda: ready_text in self.stderr or not self._readers[1].is_alive())
            match = re.search(r"On this machine: (\S+)", self.stderr)
            assert match, self.stderr
        except BaseException:
            self.kill_process_group()  # the caller gets no object to stop
            raise
        self.url = match[1]

    @property
    def stderr(self):
        return "".join(self.stderr_lines)

    @property
    def audience_url(self):
        return re.search(r"For an audience: (\S+)", self.stderr)[1]

    def send_request(self, path, method="GET", body=None, **headers):
        return send_request(urljoin(self.url, path), method, body, **headers)

    def get_child_processes(self):
        """Return its direct children, oldest first."""
        return sorted(psutil.Process(self.process.pid).children(), key=lambda child: (child.create_time(), child.pid))

    def get_workers(self):
        workers_by_name = {}
        for child in self.get_child_processes():
            with contextlib.suppress(psutil.Error):
                if "spawn_main" in " ".join(child.cmdline()):
                    workers_by_name[child.environ().get("FERA_LIVE_PROCESS")] = child
        return workers_by_name

    @contextlib.contextmanager
    def open_websocket(self, url=None):
        with connect((url or self.url).replace("http", "ws", 1) + "live", proxy=None, max_queue=None) as websocket:
            websocket.view = {}
            yield websocket

    def wait_for_exit(self, timeout_s=120):
        exit_code = self.process.wait(timeout_s)
        for reader in self._readers:
            reader.join(10)
        return exit_code

    def stop_process(self):
        self.process.terminate()
        try:
            self.wait_for_exit()
        except subprocess.TimeoutExpired:
            self.kill_process_group()
            raise

    def kill_process_group(self):
        if sys.platform == "win32":
            self.process.kill()  # the workers exit with their parent
        else:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.wait_for_exit()


def wait_for_view(websocket, condition, timeout_s=40):
    """Merge updates into `websocket.view`, and return it once it satisfies `condition`."""

    def receive_view():
        websocket.view |= json.loads(websocket.recv(timeout_s))
        return condition(websocket.view) and websocket.view

    return wait_until(receive_view, timeout_s)


def get_latest_touch(view):
    """Return the newest touch in `view`, or an empty dictionary."""
    return ((view["bout"] and view["bout"]["touches"]) or [{}])[-1]


def wait_for_replay(websocket):
    """Return the newest touch once it has both its clip and its call."""
    view = wait_for_view(websocket, lambda view: all(get_latest_touch(view).get(key) for key in ("clip", "suggestion")))
    return get_latest_touch(view)
