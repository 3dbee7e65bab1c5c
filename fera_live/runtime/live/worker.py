"""A worker process's connection to the bus, and the loop that runs a stage on it."""

import contextlib
import math
import time
from collections.abc import Iterable
from typing import NoReturn

from fera_live.bus.client import BusClient
from fera_live.bus.journal import Journal
from fera_live.bus.messages import Frame, Heartbeat, Message, Poses, ProfileChanged, RunStarted, SystemResumed, Tick
from fera_live.bus.stage import Stage
from fera_live.core.clock import SessionClock, get_monotonic_time
from fera_live.runtime.live.frame_decimator import FrameDecimator
from fera_live.runtime.live.settings import RunContext
from fera_live.runtime.live.watchdog import HEARTBEAT_TIMEOUT_S

HEARTBEAT_INTERVAL_S = 0.2
TICK_INTERVAL_S = 0.1
# A longer gap in the loop means system suspend: after a stall of this length the worker would have been restarted.
SUSPEND_THRESHOLD_S = HEARTBEAT_TIMEOUT_S + 0.5


class RestartRequested(Exception):
    """Exit the worker with `EXIT_CODE_RESTART`. The supervisor respawns it if the profile still requires it."""


class Worker:
    """A `BusClient` that also sends heartbeats, and tracks the run's clock and the current profile."""

    def __init__(
        self,
        name: str,
        run: RunContext,
        message_types: Iterable[type[Message]],
        hit_detector: Stage | None = None,
        droppable_type: type[Frame | Poses] | None = None,
        max_lag_s: float = math.inf,
    ) -> None:
        """`hit_detector`, in a device's worker, handles every received message. See `BusClient` for the drop policy."""
        self.name = name
        self.bus = BusClient(run.bus, [RunStarted, *message_types], droppable_type, max_lag_s)
        self.clock: SessionClock | None = None
        self.profile = run.settings.profile
        self.speed = run.settings.speed
        self._hit_detector = hit_detector
        self._last_heartbeat_s = -math.inf
        self._busy_ms: list[float] = []
        self._delay_ms: list[float] = []

    def receive_message(self, timeout_s: float, suppress_heartbeat: bool = False) -> Message | None:
        """Send a heartbeat if one is due, and return the next message. A worker that stops calling this is hung."""
        if not suppress_heartbeat and time.monotonic() - self._last_heartbeat_s >= HEARTBEAT_INTERVAL_S:
            self._send_heartbeat()
        message = self.bus.receive_message(timeout_s)
        if isinstance(message, RunStarted):
            self.clock = SessionClock(message.origin, self.speed)
            return None
        if isinstance(message, ProfileChanged):
            self.profile = message.profile
        if message:
            self.detect_hits(message)
        return message

    def drain_inbox(self, suppress_heartbeat: bool = False) -> None:
        """Process all queued messages without blocking. Set `suppress_heartbeat` until the worker is ready."""
        while self.receive_message(0, suppress_heartbeat) or not self.bus.is_idle:
            pass

    def detect_hits(self, message: Message) -> None:
        if self._hit_detector:
            self.deliver_message(self._hit_detector, message)

    def deliver_message(self, stage: Stage, message: Message) -> None:
        for output in stage.handle_message(message):
            self.bus.send_message(output)

    def record_timing(self, t: float, busy_s: float) -> None:
        """Add the frame with run time `t`, which took `busy_s` to process, to the next heartbeat."""
        if self.clock:
            self._busy_ms.append(1000 * busy_s)
            self._delay_ms.append(1000 * self.clock.get_elapsed_s(t))

    def _send_heartbeat(self) -> None:
        self.bus.send_message(Heartbeat(self.name, self._busy_ms, self._delay_ms, self.bus.dropped_count))
        self._last_heartbeat_s = time.monotonic()
        self._busy_ms = []
        self._delay_ms = []
        self.bus.dropped_count = 0


def serve_stage(name: str, run: RunContext, stage: Stage) -> NoReturn:
    """Restore `stage` from the journal, and then deliver its inputs and clock ticks until the process is killed."""
    with contextlib.closing(Journal(run.bus.journal)) as journal:
        for output in journal.read_new_messages():
            if isinstance(output, stage.restored_types):
                stage.restore_output(output)
    worker = Worker(name, run, stage.inputs, droppable_type=stage.droppable_input, max_lag_s=stage.max_lag_s)
    decimator = FrameDecimator(name)
    # The first tick is delayed, so that a restarted stage receives the other stages' watermarks before it times out.
    last_tick_s = time.monotonic() + TICK_INTERVAL_S
    last_loop_s = get_monotonic_time()
    while True:
        is_tick_due = Tick in stage.inputs and time.monotonic() - last_tick_s >= TICK_INTERVAL_S
        message = worker.receive_message(0 if is_tick_due and worker.clock else TICK_INTERVAL_S)
        now_s = get_monotonic_time()
        if now_s - last_loop_s > SUSPEND_THRESHOLD_S and SystemResumed in stage.inputs and worker.clock:
            worker.deliver_message(stage, SystemResumed(worker.clock.get_run_time()))
        last_loop_s = now_s
        # A tick requires an empty inbox, so that it never overtakes an earlier message.
        if message is None and is_tick_due and worker.clock and worker.bus.is_idle:
            message = Tick(worker.clock.to_run_time(now_s))
            last_tick_s = time.monotonic()
        if stage.is_decimated and isinstance(message, Frame) and not decimator.should_process(message.t):
            worker.bus.dropped_count += 1
        elif message is not None:
            start_time_s = time.perf_counter()
            worker.deliver_message(stage, message)
            if stage.timed_input and isinstance(message, stage.timed_input):
                busy_s = time.perf_counter() - start_time_s
                worker.record_timing(message.t, busy_s)
                if stage.is_decimated:
                    decimator.record_duration(busy_s * worker.speed)
