"""Runs `fera-live run` as a subprocess, with a WebSocket client that decides each touch and starts each next bout."""

import contextlib
import json
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlsplit

import psutil
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

TOUCHES_PER_BOUT = 25
PREVIEW_INTERVAL_S = 0.05  # in wall time: a tablet draws no faster, whatever the playback speed


class RefereeClient:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stderr
        self.stderr_lines = [next(process.stderr)]
        while not self.stderr_lines[-1].startswith("Ready"):
            self.stderr_lines.append(next(process.stderr))
        self.start_time_s = time.perf_counter()
        self._supervisor = psutil.Process(process.pid)
        self._url = urlsplit(next(line for line in self.stderr_lines if "On this machine" in line).split()[-1])
        self.call_times_s: dict[float, float] = {}  # a touch's video time to its call's arrival, from `start_time_s`
        self.problems: list[str] = []
        self._decided_ids: set[int] = set()
        threading.Thread(target=self.stderr_lines.extend, args=(process.stderr,), daemon=True).start()
        threading.Thread(target=self._receive_updates, daemon=True).start()

    def find_processes(self) -> dict[str, psutil.Process]:
        processes = {"supervisor": self._supervisor}
        for child in self._supervisor.children():
            with contextlib.suppress(psutil.Error):
                is_worker = "spawn_main" in child.cmdline()[-2]
                processes[child.environ()["FERA_LIVE_PROCESS"] if is_worker else "other"] = child
        return processes

    def _receive_updates(self) -> None:
        while True:
            url = f"ws://{self._url.netloc}{self._url.path}live"
            with contextlib.suppress(OSError, HTTPException, WebSocketException), connect(url, proxy=None) as websocket:
                requested_s = 0.0
                while True:
                    if time.perf_counter() - requested_s > PREVIEW_INTERVAL_S:
                        requested_s = time.perf_counter()
                        websocket.send("small")
                    message = websocket.recv(1.5)
                    if isinstance(message, str):
                        self._handle_update(json.loads(message))
            self.problems = ["display"]
            time.sleep(0.05)

    def _handle_update(self, update: dict[str, Any]) -> None:
        self.problems = update["status"]["problems"] if "status" in update else self.problems
        bout = update.get("bout") or {"touches": []}
        for touch in bout["touches"]:
            if touch["suggestion"] and touch["id"] not in self._decided_ids:
                self.call_times_s[touch["time_s"]] = time.perf_counter() - self.start_time_s
                self._post_json(
                    f"{bout['id']}/acts", type="Decide", touch=touch["id"], decision=touch["suggestion"]["lean"]
                )
                self._decided_ids.add(touch["id"])
                if touch["number"] >= TOUCHES_PER_BOUT:
                    self._post_json(f"{bout['id']}/next")

    def _post_json(self, path: str, **body: object) -> None:
        with contextlib.closing(HTTPConnection(self._url.netloc)) as connection:
            connection.request("POST", f"{self._url.path}bouts/{path}", json.dumps(body))
            connection.getresponse().read()


@contextlib.contextmanager
def run_with_referee(module: str, *options: object) -> Iterator[RefereeClient]:
    command = [sys.executable, "-m", module, "run", "--no-browser", "--host=127.0.0.1", "--port=0", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield RefereeClient(process)
        finally:
            process.terminate()
            process.wait()
