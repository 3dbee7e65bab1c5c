"""Performs all of the display stage's store I/O, on a thread that the stage never blocks on."""

import logging
import math
import sqlite3
import threading
from collections import deque
from collections.abc import Callable
from functools import partial

from fera_live.bus.messages import ReplayRequest, Scoreboard, Touch
from fera_live.history.bout.clock import BoutClock
from fera_live.history.store.clip_retention import get_disk_deficit
from fera_live.history.store.database import Store, create_storage_error
from fera_live.history.store.queries import has_bout
from fera_live.history.store.recovery.failover import FailoverStore
from fera_live.history.store.writer_stage import HistoryWriter, PendingWrite
from fera_live.web.display.box_sync import BoxSynchronizer
from fera_live.web.display.live_bout import LiveBout

RETRY_DELAY_S = 0.5  # before a failed job is retried, and between attempts to merge the spool
MAX_LAG_S = 2.0  # a job that has been queued for longer is reported as the "store" problem
DISK_POLL_S = 0.25

log = logging.getLogger(__name__)


class BoutWriter:
    """A FIFO queue of store jobs. A job that raises `sqlite3.Error` stays at its head until a retry succeeds."""

    def __init__(self, store: FailoverStore, run: str, on_change: Callable[[], None]) -> None:
        self.store = store
        self.live_bout = LiveBout(store, run)
        self.history_writer = HistoryWriter(store, run)
        self._on_change = on_change
        self._box_synchronizer = BoxSynchronizer(self.live_bout, store, run)
        self._jobs: deque[tuple[float, Callable[[], object]]] = deque()  # (submission time, job)
        self._wakeup = threading.Event()
        self._thread: threading.Thread | None = None
        self._now_s = 0.0
        self._retry_at_s = -math.inf
        self._merge_at_s = -math.inf
        self._disk_poll_at_s = -math.inf
        self._has_failed = False
        self._is_disk_low = False

    def start_thread(self) -> None:
        """Start the writer thread. Without it, `advance_time` runs the jobs on the caller's thread."""
        self._thread = threading.Thread(target=self._run_write_loop, name="bout-writer", daemon=True)
        self._thread.start()

    def submit_halt(self, time_s: float) -> None:
        self._enqueue_job(partial(self._box_synchronizer.record_halt, time_s))

    def submit_scoreboard(self, board: Scoreboard) -> None:
        self._enqueue_job(partial(self._box_synchronizer.apply_scoreboard, board))

    def submit_write(self, pending_write: PendingWrite) -> None:
        # A box's clock is applied by the jobs queued ahead of this one, so it is not captured here.
        clock = None if self.live_bout.box_has_clock else self.live_bout.clock
        self._enqueue_job(partial(self._apply_write, pending_write, clock))
        if isinstance(pending_write.message, Touch):
            self._enqueue_job(self._box_synchronizer.handle_stored_touch)

    def advance_time(self, now_s: float) -> None:
        """Trigger one pass that runs the queued jobs, saves the clock and reads other connections' writes."""
        self._now_s = now_s
        if not self._jobs:
            self._enqueue_job(partial(self._box_synchronizer.advance_time, now_s))
        if not self._thread:
            self._run_jobs()
        elif self._thread.is_alive():
            self._wakeup.set()
        else:
            raise RuntimeError("the bout-writer thread has exited")  # the supervisor restarts the process

    def list_problems(self) -> list[str]:
        """Return the current storage problems, as keys of the `problem` translations."""
        try:
            is_lagging = self._now_s - self._jobs[0][0] > MAX_LAG_S
        except IndexError:  # a prior check would race with the writer thread, which may pop the last job
            is_lagging = False
        problems = {
            "store": self._has_failed or is_lagging,
            "store_busy": self.store.is_spooling,
            "disk": self._is_disk_low,
        }
        return [name for name, is_present in problems.items() if is_present]

    def has_bout(self, bout_id: int) -> bool:
        """Return whether `bout_id` is live or spooled, in which case writes to it must use `execute_write`."""
        with self.store.lock:
            if self.store.is_spooling:
                return has_bout(self.store.connection, bout_id)
            return bout_id == self.live_bout.bout.id

    def execute_write[T](self, job: Callable[[Store], T]) -> T:
        """Run a request's `job` on the calling thread. On return, its write is committed and in the published view."""
        with self.store.lock:
            try:
                self.live_bout.save_clock()
                result = self._call_with_failover(partial(job, self.store))
            except sqlite3.Error as error:
                raise create_storage_error(self.store.directory, error) from error
            self.live_bout.is_stale = True
            self._run_job(self.live_bout.synchronize_store)
        self._on_change()
        return result

    def _call_with_failover[T](self, job: Callable[[], T]) -> T:
        """Call `job`, and retry it once if its failure made the store fail over to the spool."""
        was_spooling = self.store.is_spooling
        try:
            return job()
        except sqlite3.OperationalError:
            if was_spooling or not self.store.is_spooling:
                raise
        return job()

    def _enqueue_job(self, job: Callable[[], object]) -> None:
        self._jobs.append((self.live_bout.now_s, job))

    def _run_write_loop(self) -> None:
        while self._wakeup.wait():
            self._wakeup.clear()
            self._run_jobs()

    def _run_jobs(self) -> None:
        now_s = self._now_s
        if now_s < self._retry_at_s:
            return
        if self.store.is_spooling and now_s >= self._merge_at_s:
            self._merge_at_s = now_s + RETRY_DELAY_S
            self._run_job(self._merge_spool)
        while self._run_job(self.live_bout.synchronize_store):
            if not self._jobs:
                self._has_failed = False
                break
            if not self._run_job(self._jobs[0][1]):
                break
            self._jobs.popleft()
        if now_s >= self._disk_poll_at_s:
            self._disk_poll_at_s = now_s + DISK_POLL_S
            self._is_disk_low = get_disk_deficit(self.store) > 0
        self._on_change()

    def _run_job(self, job: Callable[[], object]) -> bool:
        """Run `job` under the store's lock, and return whether it succeeded. Consecutive failures are logged once."""
        try:
            with self.store.lock:
                self._call_with_failover(job)
        except sqlite3.Error as error:
            if not self._has_failed:
                log.error("%s: the history cannot be written (%s)", self.store.directory, error)
            self._has_failed = True
            self._retry_at_s = self._now_s + RETRY_DELAY_S
            return False
        return True

    def _merge_spool(self) -> None:
        if self.store.merge_spool():
            self.live_bout.is_stale = True

    def _apply_write(self, pending_write: PendingWrite, clock: BoutClock | None) -> None:
        if isinstance(pending_write.message, Touch | ReplayRequest):
            self.live_bout.save_clock(clock)  # a new touch row copies the bout's stored clock
        self.history_writer.commit_write(pending_write)
        self.live_bout.is_stale = True
