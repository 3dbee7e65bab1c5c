"""Spawns the workers, starts the run's clock when all are ready, and restarts any that exits or hangs."""

import logging
import multiprocessing
import signal
import time
from collections import defaultdict, deque
from collections.abc import Iterable

from fera_live.bus.client import BusClient
from fera_live.bus.messages import (
    DeviceErrorReport,
    DeviceRecovered,
    Heartbeat,
    Message,
    ProfileChanged,
    RunStarted,
    WorkerRestarting,
    generate_id,
)
from fera_live.core.clock import SessionClock, get_monotonic_time
from fera_live.core.errors import ReportedError
from fera_live.core.log import Unmasked, log_event
from fera_live.core.process import override_environment
from fera_live.runtime.live import processes
from fera_live.runtime.live.run_log import RunLog
from fera_live.runtime.live.settings import RunContext
from fera_live.runtime.live.watchdog import SupervisedProcess

RETRY_DELAY_S = 2.0  # minimum interval between requested restarts, so that a missing camera does not saturate a core
# After MAX_RESTART_BURST crashes within BURST_WINDOW_S, a worker's restarts are throttled.
MAX_RESTART_BURST = 5
BURST_WINDOW_S = 60.0
THROTTLED_RESTART_INTERVAL_S = 10.0
MAX_POLL_GAP_S = 0.5  # a longer gap between polls is excluded from the workers' timeouts
# The workers share the cores, so only the inference back end may use several threads.
SINGLE_THREAD_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, run: RunContext, message_types: Iterable[type[Message]]) -> None:
        self._run = run
        self._run_log = RunLog(run)
        self._run_log.log_configuration()
        self._bus = BusClient(run.bus, [Heartbeat, DeviceErrorReport, DeviceRecovered, ProfileChanged, *message_types])
        self._children: dict[str, SupervisedProcess] = {}
        self._required_processes = processes.list_required_processes(run.settings, run.settings.profile)
        self._optional_processes: set[str] = set()  # the clock starts without these
        self._restart_times_s = defaultdict[str, deque[float]](lambda: deque(maxlen=MAX_RESTART_BURST))
        self._last_poll_s = time.monotonic()
        self.clock: SessionClock | None = None
        self._bus.send_message(ProfileChanged(generate_id(), run.settings.profile))

    @property
    def pids(self) -> dict[str, int]:
        return {name: child.process.pid for name, child in self._children.items() if child.process.pid}

    @property
    def ready_processes(self) -> set[str]:
        return self._optional_processes | {name for name, child in self._children.items() if child.is_ready}

    def poll_message(self, timeout_s: float) -> Message | None:
        """Return the next message, or None after `timeout_s`. It also runs the watchdog, so call it regularly."""
        message = self._bus.receive_message(timeout_s)
        poll_gap_s = time.monotonic() - self._last_poll_s
        if poll_gap_s > MAX_POLL_GAP_S:
            for child in self._children.values():
                child.extend_deadlines(poll_gap_s)
        self._last_poll_s = time.monotonic()
        if isinstance(message, Heartbeat) and message.process in self._children:
            self._children[message.process].last_heartbeat_s = time.monotonic()
        elif isinstance(message, ProfileChanged):
            self._required_processes = processes.list_required_processes(self._run.settings, message.profile)
        elif isinstance(message, DeviceErrorReport):
            # Without --source, a missing camera is not fatal: it can be plugged in, or selected on the set-up page.
            if message.process == "capture" and self._run.settings.source is None:
                self._optional_processes.add(message.process)
            elif self.clock is None:
                raise ReportedError(message.id)
            log.warning("%s; trying again", message.id)
        elif isinstance(message, DeviceRecovered):
            log.warning("the %s works again", Unmasked("camera" if message.process == "capture" else message.process))
        if self._bus.is_idle:  # otherwise a heartbeat may still be in the inbox
            self._restart_failed_workers()
        if self.clock is None and self.ready_processes.issuperset(self._required_processes):
            speed = self._run.settings.speed
            self.clock = SessionClock(get_monotonic_time() - self._run.start_s / speed, speed)
            self._bus.send_message(RunStarted("clock", self.clock.origin))
            self._run_log.log_libraries()
            log_event("ready: %s", ", ".join(f"{name}[{pid}]" for name, pid in self.pids.items()))
        if message:
            self._run_log.log_message(message, self.clock)
        return message

    def close(self) -> None:
        # No graceful shutdown is needed, since durable messages are journaled before they are published.
        for child in self._children.values():
            child.process.kill()
        for child in self._children.values():
            child.process.join()
        self._bus.close()

    def _restart_failed_workers(self) -> None:
        for name in self._required_processes:
            child = self._children.get(name)
            if child is None:
                self._spawn_worker(name)
            elif child.process.is_alive():
                if child.is_hung():
                    child.is_killed_by_watchdog = True
                    child.process.kill()
                    child.process.join(0.1)
            elif self._authorize_restart(name, child):
                self._children.pop(name).process.close()
                self._spawn_worker(name)

    def _authorize_restart(self, name: str, child: SupervisedProcess) -> bool:
        """Return whether to respawn the exited `child` now. A crash restart is counted, logged and published."""
        now_s = time.monotonic()
        restart_times_s = self._restart_times_s[name]
        if child.process.exitcode == processes.EXIT_CODE_RESTART:
            return now_s - child.start_time_s >= RETRY_DELAY_S
        if self.clock is None:
            self._run_log.log_libraries()
            log_event("the %s process could not start: %s", name, child.describe_exit(), level=logging.ERROR)
            raise ChildProcessError(f"the {name} process could not start")
        if (
            len(restart_times_s) == MAX_RESTART_BURST
            and now_s - restart_times_s[0] < BURST_WINDOW_S
            and now_s - restart_times_s[-1] < THROTTLED_RESTART_INTERVAL_S
        ):
            return False
        restart_times_s.append(now_s)
        log.warning("the %s process stopped; restarting it (%s)", Unmasked(name), Unmasked(child.describe_exit()))
        self._bus.send_message(WorkerRestarting(name))
        return True

    def _spawn_worker(self, name: str) -> None:
        process = multiprocessing.get_context("spawn").Process(
            target=processes.main, args=(name, self._run), name=name, daemon=True
        )
        # The child inherits SIG_IGN, so it ignores Ctrl-C even during its imports.
        previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            # FERA_LIVE_PROCESS identifies a worker to tools, since all workers have the same command line.
            with override_environment(**SINGLE_THREAD_ENVIRONMENT, FERA_LIVE_PROCESS=name):
                process.start()
            self._children[name] = SupervisedProcess(process)
            log_event("spawned the %s process, pid %s", name, process.pid, level=logging.DEBUG)
        except BrokenPipeError:  # it died before it read its arguments; the next poll spawns it again
            log_event("the %s process died while it was spawned", name, level=logging.WARNING)
        finally:
            signal.signal(signal.SIGINT, previous_handler)
