"""Detects whether a worker process is ready or hung, from its heartbeats and its scheduler activity."""

import contextlib
import math
import time
from multiprocessing.process import BaseProcess

import psutil

STARTUP_TIMEOUT_S = 60.0  # from spawn to the first heartbeat
HEARTBEAT_LATE_S = 0.4  # after this long without a heartbeat, the process's activity is sampled
INACTIVITY_TIMEOUT_S = 0.4  # a late process with no CPU time or context switch for this long is hung
HEARTBEAT_TIMEOUT_S = 5.0  # the limit for a late but active process, which may be starved of CPU or disk


class SupervisedProcess:
    def __init__(self, process: BaseProcess) -> None:
        self.process = process
        self.start_time_s = time.monotonic()
        self.last_heartbeat_s = -math.inf
        self.is_killed_by_watchdog = False
        self._last_activity_s = -math.inf
        self._activity: object = None

    @property
    def is_ready(self) -> bool:
        return self.last_heartbeat_s > self.start_time_s

    def describe_exit(self) -> str:
        if self.is_killed_by_watchdog:
            cause = "hung, and killed by the watchdog" if self.is_ready else "start-up timed out"
        else:
            cause = "killed by a signal" if (self.process.exitcode or 0) < 0 else "crashed"
        return f"{cause}, exit code {self.process.exitcode}, after {time.monotonic() - self.start_time_s:.1f} s"

    def extend_deadlines(self, duration_s: float) -> None:
        """Exclude `duration_s` in which the supervisor did not poll, as during system suspend, from all timeouts."""
        self.start_time_s += duration_s
        self.last_heartbeat_s += duration_s
        self._last_activity_s += duration_s

    def is_hung(self) -> bool:
        now_s = time.monotonic()
        if not self.is_ready:
            return now_s > self.start_time_s + STARTUP_TIMEOUT_S
        if now_s < self.last_heartbeat_s + HEARTBEAT_LATE_S:
            return False
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self.process.pid)
            activity = self.last_heartbeat_s, process.cpu_times()[:2], process.num_ctx_switches()
            # On other systems, psutil reports every existing process as running.
            is_runnable = psutil.LINUX and process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
            if activity != self._activity or is_runnable:
                self._last_activity_s = now_s
                self._activity = activity
        return now_s > min(self._last_activity_s + INACTIVITY_TIMEOUT_S, self.last_heartbeat_s + HEARTBEAT_TIMEOUT_S)
