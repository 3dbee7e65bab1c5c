"""Manages `pending/RUN/`, which holds a run's journal and spool until both are imported into the database."""

import contextlib
import logging
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from fera_live.bus.journal import Journal
from fera_live.bus.messages import DurableMessage
from fera_live.core.errors import ReportedError, StorageError, summarize_exception, translate_write_errors
from fera_live.history.store.database import Store
from fera_live.history.store.recovery.failover import FailoverStore
from fera_live.history.store.recovery.tables import insert_row
from fera_live.history.store.runs import RUN_NAME
from fera_live.history.store.writer_stage import HistoryWriter

JOURNAL_FILE = "journal.sqlite"
RUN_FILE = "run.json"  # copy of the `runs` row, in case the database is restored from an older backup
MERGE_TIMEOUT_MS = 2000

log = logging.getLogger(__name__)


@contextlib.contextmanager
def open_pending_directory(store: Store, run: str) -> Iterator[Path]:
    """Create, lock and yield the run's directory. On exit, import whatever the display process has not persisted."""
    directory = store.pending_directory / run
    with contextlib.ExitStack() as stack:
        with translate_write_errors(directory):
            stack.enter_context(_lock_directory(directory))
            directory.mkdir(0o700)
            row = dict(store.execute("SELECT * FROM runs WHERE name = ?", run).fetchone())
            (directory / RUN_FILE).write_bytes(msgspec.json.encode(row | {"bout": None, "links": None}))
        stack.callback(_import_directory, store, directory)
        yield directory


def import_abandoned_runs(store: Store) -> None:
    """Import the directories of runs that were killed, or that ended while the database was unwritable."""
    for directory in sorted(store.pending_directory.iterdir()):
        if RUN_NAME.fullmatch(directory.name):
            with contextlib.suppress(Timeout, FileNotFoundError), _lock_directory(directory):
                modified_at = max(path.stat().st_mtime for path in (directory, *directory.iterdir()))
                _import_directory(store, directory, modified_at)


@contextlib.contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Raise Timeout if another process holds the lock. The OS releases a killed process's lock."""
    lock_path = directory.with_suffix(".lock")
    with FileLock(lock_path, blocking=False):
        yield
    with contextlib.suppress(OSError):
        lock_path.unlink()


def _import_directory(store: Store, directory: Path, timestamp: float | None = None) -> None:
    try:
        _restore_run(store, directory)
        with contextlib.closing(FailoverStore(store.directory, directory.name)) as failover:
            failover.merge_spool()  # before reading the journal, which may be corrupt
            writer = HistoryWriter(failover, directory.name, timestamp)
            for message in _read_journal(directory / JOURNAL_FILE):
                if isinstance(message, writer.inputs):
                    writer.handle_message(message)
            if not failover.merge_spool(MERGE_TIMEOUT_MS):
                raise StorageError("the database is locked, or its disk is full")
    except (sqlite3.Error, ReportedError, OSError, msgspec.DecodeError) as error:
        log.warning(
            "%s: cannot be added to the history yet (%s); it is kept, and tried again",
            directory,
            summarize_exception(error),
        )
    else:
        shutil.rmtree(directory, ignore_errors=True)


def _restore_run(store: Store, directory: Path) -> None:
    """Reinsert the run's row if a restore from backup has lost it."""
    has_run = store.query_scalar("SELECT 1 FROM runs WHERE name = ?", directory.name)
    if not has_run and (directory / JOURNAL_FILE).exists():
        insert_row(store.connection, "runs", msgspec.json.decode((directory / RUN_FILE).read_bytes()))


def _read_journal(path: Path) -> list[DurableMessage]:
    if not path.exists() or not path.stat().st_size:  # the run was killed before it created its journal
        return []
    with contextlib.closing(Journal(path)) as journal:
        return journal.read_new_messages()
