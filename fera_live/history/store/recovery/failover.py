"""A live run's store connection, which fails over to a spool database while `history.sqlite` is unwritable."""

import contextlib
import logging
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from fera_live.history.store.database import DATABASE_FILE, Store, connect_database
from fera_live.history.store.recovery.spool import fill_spool, is_filled, merge_spool

SPOOL_FILE = "spool.sqlite"
BUSY_TIMEOUT_MS = 200  # maximum delay of a call by another process's write lock

log = logging.getLogger(__name__)


class FailoverStore(Store):
    """The spool is a file, so its writes are equally durable. Threads that share this store must hold `lock`."""

    def __init__(self, directory: Path, run: str) -> None:
        self._can_fail_over = False  # disabled during the migration in `Store.__init__`
        super().__init__(directory)
        self.lock = threading.RLock()
        self._history = self.connection
        self._run = run
        self._spool_path = self.pending_directory / run / SPOOL_FILE
        self._history.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_MS}")
        self._can_fail_over = True
        if self._spool_path.exists():
            self._open_spool()

    @property
    def is_spooling(self) -> bool:
        return self.connection is not self._history

    def close(self) -> None:
        self.connection.close()
        self._history.close()

    def execute(self, statement: str, *parameters: object) -> sqlite3.Cursor:
        """Retry on the spool if `statement` fails outside a transaction, as BEGIN does on a locked database."""
        was_in_transaction = self.connection.in_transaction
        try:
            return super().execute(statement, *parameters)
        except sqlite3.OperationalError as error:
            if was_in_transaction or not self._switch_to_spool(error):
                raise
        return super().execute(statement, *parameters)

    def merge_spool(self, timeout_ms: int = 0) -> bool:
        """Merge the spool and fail back to the main database. Return False if that is still unwritable."""
        if not self.is_spooling:
            return True
        try:
            self._history.execute(f"PRAGMA busy_timeout = {timeout_ms}")
            merge_spool(self.connection, self._history)
        except sqlite3.OperationalError:
            return False
        finally:
            self._history.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_MS}")
        spool = self.connection
        self.connection = self._history
        spool.close()
        self._spool_path.unlink()
        return True

    def copy_spool(self, bout_id: int | None, touch_id: int | None) -> Store | None:
        """Return an in-memory snapshot of the spool if it has the bout or touch, so a slow reader holds no lock."""
        if not self.is_spooling:
            return None
        with self.lock:
            statement = "SELECT 1 FROM bouts WHERE id = ? UNION SELECT 1 FROM touches WHERE id = ?"
            if not (self.is_spooling and self.query_scalar(statement, bout_id, touch_id)):
                return None
            snapshot = connect_database(":memory:")
            self.connection.backup(snapshot)
        return Store(self.directory, snapshot)

    @contextlib.contextmanager
    def _open_transaction(self, mode: str) -> Iterator[None]:
        """On a failure inside the transaction, switch to the spool and re-raise, so that a retry goes to the spool."""
        try:
            with super()._open_transaction(mode):
                yield
        except sqlite3.OperationalError as error:
            if not self.connection.in_transaction:
                self._switch_to_spool(error)
            raise

    def _switch_to_spool(self, error: sqlite3.OperationalError) -> bool:
        if not self._can_fail_over or self.is_spooling:
            return False
        self._open_spool()
        log.warning(
            "%s: cannot be written (%s); the bout is saved in %s until it can",
            *(self.directory / DATABASE_FILE, error, self._spool_path.parent),
        )
        return True

    def _open_spool(self) -> None:
        with contextlib.suppress(OSError):  # `connect_database` then raises sqlite3.Error
            self._spool_path.parent.mkdir(0o700, exist_ok=True)
        with contextlib.ExitStack() as on_error:
            spool = on_error.enter_context(contextlib.closing(connect_database(self._spool_path)))
            if not is_filled(spool):
                fill_spool(spool, self._history, self._run)
            on_error.pop_all()
        self.connection = spool
