"""Rotating database backups in `backups/`, ordered by serial number because the wall clock may be wrong."""

import contextlib
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock

from fera_live.core.errors import ReportedError, StorageError, summarize_exception
from fera_live.history.store.database import BACKUP_DIRECTORY, DATABASE_FILE, Store, connect_database
from fera_live.history.store.integrity import find_damage

BACKUP_COUNT = 3
BACKUP_INTERVAL_S = 600
PARTIAL_FILE = "partial.sqlite"


def list_backups(directory: Path) -> list[Path]:
    """Return the backups of the store in `directory`, newest first."""
    return sorted((directory / BACKUP_DIRECTORY).glob(f"history-{'[0-9]' * 8}.sqlite"), reverse=True)


def update_backups(store: Store) -> None:
    """Create a backup if the database changed since the last one, or raise StorageError.

    An old backup is rotated out only after the new one passes the integrity check.
    """
    with _lock_backups(store) as partial_path:
        backups = list_backups(store.directory)
        now = time.time()
        if backups and not _is_outdated(store, backups[0], now):
            return
        try:
            _copy_history(store, partial_path)
            if damage := find_damage(partial_path):
                raise StorageError(f"it is damaged: {damage}; restart fera-live to recover it")
            os.utime(partial_path, (now, now))  # the copy's start time, so that a concurrent write is newer
            serial = int(backups[0].stem.removeprefix("history-")) + 1 if backups else 1
            partial_path.rename(partial_path.with_name(f"history-{serial:08d}.sqlite"))
        except (StorageError, OSError, sqlite3.Error) as error:
            partial_path.unlink(missing_ok=True)
            path = store.directory / DATABASE_FILE
            raise StorageError(f"{path}: cannot be backed up ({summarize_exception(error)})") from error
        for backup in backups[BACKUP_COUNT - 1 :]:
            backup.unlink()


def edit_backups(store: Store, edit: Callable[[Store], None]) -> None:
    """Apply `edit` to each backup. Delete a backup that cannot be edited, so that a restore cannot revert the edit."""
    with _lock_backups(store):
        for path in list_backups(store.directory):
            mtime = path.stat().st_mtime
            try:
                with contextlib.closing(connect_database(path)) as connection:
                    edit(Store(store.directory, connection))
                os.utime(path, (mtime, mtime))
            except ReportedError, sqlite3.Error:
                path.unlink()


@contextlib.contextmanager
def _lock_backups(store: Store) -> Iterator[Path]:
    """Lock the backup directory, delete partial files left by a killed process, and yield the partial file's path."""
    directory = store.directory / BACKUP_DIRECTORY
    directory.mkdir(0o700, exist_ok=True)
    with FileLock(directory / "lock"):
        for path in directory.glob(f"{PARTIAL_FILE}*"):
            path.unlink()
        yield directory / PARTIAL_FILE


def _is_outdated(store: Store, backup: Path, now: float) -> bool:
    mtime = backup.stat().st_mtime
    if mtime > now:  # the wall clock was set back
        return True
    # A reader creates an empty write-ahead log, which is not a change. A file system may round mtime down by 2 s.
    paths = [store.directory / f"{DATABASE_FILE}{suffix}" for suffix in ("", "-wal")]
    file_stats = [path.stat() for path in paths if path.exists()]
    return any(stat.st_size and stat.st_mtime > mtime - 2 for stat in file_stats)


def _copy_history(store: Store, path: Path) -> None:
    size_bytes = store.query_scalar("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    if shutil.disk_usage(path.parent).free < 2 * size_bytes:  # the margin is for the active bout
        raise StorageError("the disk is nearly full")
    path.touch(0o600)
    with contextlib.closing(connect_database(path)) as backup:
        store.connection.backup(backup)
        backup.execute("PRAGMA journal_mode = DELETE")  # makes the backup a single self-contained file
