"""The life cycle of a live run: start-up, the stream of messages, and shutdown."""

import contextlib
import math
import signal
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from fera_live.analysis.model_selection.paths import SHIPPED_MOVES, resolve_move_model
from fera_live.bus.messages import (
    Call,
    ClientConnected,
    Explanation,
    Heartbeat,
    Message,
    Replay,
    ReplayRequest,
    SourceFinished,
    Touch,
)
from fera_live.core.log import log_event
from fera_live.history.store.database import Store
from fera_live.runtime.live.call_revisions import CallRevisions
from fera_live.runtime.live.resources import open_run_resources
from fera_live.runtime.live.settings import LiveSettings, RunContext
from fera_live.runtime.live.supervisor import Supervisor
from fera_live.web.server.subprocesses import kill_background_processes

LAST_TOUCH_GRACE_S = 1.2  # run time after a recording's last frame, in which an open touch can close
PENDING_RESULTS_TIMEOUT_S = 2.5  # at shutdown, for the last touch's call, explanation and replay
PERSIST_GRACE_S = 0.3  # after those results, for the display process to store them with the track that only it has
STOP_SIGNALS = [number for number in signal.Signals if number.name in {"SIGINT", "SIGTERM", "SIGHUP"}]
CLIENT_RECONNECT_TIMEOUT_S = 3.0  # a page that is disconnected for longer is considered closed


class LiveSession:
    def __init__(self, supervisor: Supervisor, run: RunContext, call_revisions: CallRevisions) -> None:
        self.supervisor = supervisor
        self.access = run.access
        self.inference_config = run.inference_config
        self.start_s = run.start_s
        self.call_revisions = call_revisions
        self.is_stopping = False
        self.is_interrupted = False  # stopped by a signal
        self.dropped_counts = Counter[str]()  # dropped frames by process name
        self._settings = run.settings
        self._pending_results: set[tuple[type[Message], str]] = set()  # (type, key) of the messages still expected
        self._finished_s = math.inf
        self._last_client_s = -math.inf
        self._last_result_s = -math.inf

    def request_stop(self) -> None:
        self.is_stopping = self.is_interrupted = True

    def wait_for_preview(self) -> None:
        """Wait until the page can show video, seconds before the networks load, and any custom models are validated."""
        from fera_live.analysis.pose.onnx_graphs import read_detector_graph, read_pose_graph

        self.supervisor.poll_message(0)  # spawns the workers
        if self.inference_config:
            read_detector_graph(self.inference_config.detector)
            read_pose_graph(self.inference_config.pose)
        required_processes = {"capture", "display"}
        if resolve_move_model(self._settings.models) != SHIPPED_MOVES:
            required_processes.add("moves")
        if isinstance(self._settings.call_config.language_model, Path):
            required_processes.add("referee")
        while required_processes - self.supervisor.ready_processes and not self.is_stopping:
            self.supervisor.poll_message(0.05)

    def wait_until_ready(self) -> None:
        while self.supervisor.clock is None and not self.is_stopping:
            self.supervisor.poll_message(0.05)

    def receive_messages(self, duration_s: float | None) -> Iterator[Message]:
        """Yield messages until a stop signal or `duration_s`, and then the pending results.

        If `duration_s` is None, stop when a recorded source has finished and no page is open.
        """
        self.wait_until_ready()
        while (clock := self.supervisor.clock) and not self.is_stopping:
            yield from self._poll_messages()
            if duration_s is not None:
                self.is_stopping |= clock.get_elapsed_s(self.start_s) >= duration_s
            elif not self._pending_results and clock.get_run_time() > self._finished_s + LAST_TOUCH_GRACE_S:
                self.is_stopping |= time.monotonic() - self._last_client_s > CLIENT_RECONNECT_TIMEOUT_S
        deadline = time.monotonic() + PENDING_RESULTS_TIMEOUT_S
        while self._is_awaiting_results() and time.monotonic() < deadline:
            yield from self._poll_messages()

    def _is_awaiting_results(self) -> bool:
        return bool(self._pending_results) or time.monotonic() < self._last_result_s + PERSIST_GRACE_S

    def _poll_messages(self) -> Iterator[Message]:
        message = self.supervisor.poll_message(0.1)
        match message:
            case Touch():
                self._pending_results |= {(Call, message.key), (Explanation, message.key)}
                if message.revision == 0:
                    self._pending_results.add((Replay, message.id))
            case ReplayRequest():
                self._pending_results.add((Replay, message.id))
            case Call() | Explanation() | Replay():
                self._pending_results.discard((type(message), message.key))
                self._last_result_s = time.monotonic()
            case SourceFinished():
                self._finished_s = message.time_s
            case Heartbeat():
                self.dropped_counts[message.process] += message.dropped
            case ClientConnected():
                self._last_client_s = time.monotonic()
        if message:
            yield message


@contextlib.contextmanager
def open_session(
    settings: LiveSettings, host: str, port: int | None, extra_message_types: Iterable[type[Message]] = ()
) -> Iterator[LiveSession]:
    with contextlib.ExitStack() as stack:
        run = stack.enter_context(open_run_resources(settings, host, port))
        call_revisions = CallRevisions(stack.enter_context(Store(run.server_config.store_directory)), run.name)
        supervisor = Supervisor(
            run,
            [Touch, ReplayRequest, Call, Explanation, Replay, SourceFinished, ClientConnected, *extra_message_types],
        )
        session = LiveSession(supervisor, run, call_revisions)
        # The handler sets a flag instead of raising, so that a second Ctrl-C cannot interrupt the clean-up.
        for stop_signal in STOP_SIGNALS:
            if stop_signal.name == "SIGHUP" and signal.getsignal(stop_signal) == signal.SIG_IGN:
                continue  # under nohup
            previous_handler = signal.signal(stop_signal, lambda *_: session.request_stop())
            stack.callback(signal.signal, stop_signal, previous_handler)
        stack.callback(lambda: log_event("frames dropped: %s", dict(+session.dropped_counts) or "none"))
        stack.callback(supervisor.close)
        stack.callback(kill_background_processes)
        session.wait_for_preview()
        yield session
