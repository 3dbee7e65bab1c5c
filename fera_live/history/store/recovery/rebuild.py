"""Checks the database before a command uses it, and rebuilds a corrupt one from a backup and its readable rows."""

import contextlib
import logging
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil
from filelock import FileLock

from fera_live.core.errors import ReportedError, StorageError, summarize_exception
from fera_live.core.log import log_event
from fera_live.core.temp_directory import create_temp_directory, list_owner_pids
from fera_live.history.store.backups import list_backups, update_backups
from fera_live.history.store.database import (
    DATABASE_FILE,
    TEMP_DIRECTORY,
    Store,
    check_schema_version,
    connect_database,
    create_storage_error,
    has_stored_files,
)
from fera_live.history.store.integrity import find_damage
from fera_live.history.store.recovery.repair import repair_references
from fera_live.history.store.recovery.salvage import salvage_rows
from fera_live.history.store.recovery.tables import list_tables
from fera_live.history.store.schema import SCHEMA_VERSION, migrate_schema

DAMAGED_DIRECTORY = "damaged"
DATABASE_SUFFIXES = ("-shm", "-wal", "")
PAGE_BYTES = 4096
BOUT_TABLES = {"bouts", "runs", "touches", "acts"}

log = logging.getLogger(__name__)


class RebuildResult(NamedTuple):
    backup: Path | None
    incomplete_tables: set[str]
    bout_count: int


@contextlib.contextmanager
def check_and_back_up_store(directory: Path) -> Iterator[None]:
    """Check the store before the block, and back it up after."""
    check_store(directory)
    if any((directory / DAMAGED_DIRECTORY).glob("*/*")):  # a damaged file cannot be edited, and is never deleted
        log.warning(
            "%s: may still hold deleted bouts and old camera passwords; delete it once you have checked the history",
            directory / DAMAGED_DIRECTORY,
        )
    yield
    if (directory / DATABASE_FILE).exists():
        try:
            with Store(directory) as store:
                update_backups(store)
        except (ReportedError, OSError) as error:
            log.warning("%s", error)


def check_store(directory: Path) -> None:
    """Rebuild a corrupt database, or raise StorageError and leave it unchanged. Clips and tracks are never modified."""
    path = directory / DATABASE_FILE
    try:
        if _check_history(path):
            with FileLock(directory / "recovery.lock"):
                if damage := _check_history(path):  # rechecked, since another process may have rebuilt it
                    _recover_history(path, damage)
    except (OSError, sqlite3.Error) as error:
        raise create_storage_error(directory, error) from error


def _check_history(path: Path) -> str | None:
    """Return a description of the database's corruption or loss, or None."""
    if path.is_file() and path.stat().st_size:
        return find_damage(path)
    if has_stored_files(path.parent):
        return "it is empty" if path.exists() else "it is missing"
    return None  # a new store


def _recover_history(path: Path, damage: str) -> None:
    prefix = f"{path}: is damaged ({damage})"
    if pid := _find_user_pid(path):
        raise StorageError(f"{prefix}, and cannot be recovered while process {pid} has it open; stop it and try again")
    temp_parent = path.parent / TEMP_DIRECTORY
    temp_parent.mkdir(0o700, exist_ok=True)
    with create_temp_directory(temp_parent) as temp_directory:
        rebuilt_path = temp_directory / "rebuilt.sqlite"
        try:
            rebuild = _rebuild_history(path, rebuilt_path)
        except (OSError, sqlite3.Error) as error:
            raise StorageError(f"{prefix}, and cannot be recovered ({summarize_exception(error)})") from error
        if path.exists() and not (rebuild.backup or rebuild.bout_count) and rebuild.incomplete_tables & BOUT_TABLES:
            raise StorageError(
                f"{prefix}, with no usable backup and no readable bout; "
                "move it out of that directory to start a new history, which keeps the clips"
            )
        damaged_directory = _quarantine_files(path)
        rebuilt_path.replace(path)
    log_event(
        "rebuilt the history from %s: %d bouts",
        "a backup" if rebuild.backup else "its readable rows",
        rebuild.bout_count,
        level=logging.WARNING,
    )
    log.warning("%s. %s", prefix, _describe_rebuild(rebuild, damaged_directory))


def _find_user_pid(path: Path) -> int | None:
    """Return the PID of a `run` or `history` command with `path` open. Its writes would go to the replaced file."""
    for pid in list_owner_pids(path.parent / TEMP_DIRECTORY):
        with contextlib.suppress(psutil.Error):
            if any(Path(file.path) == path.resolve() for file in psutil.Process(pid).open_files()):
                return pid
    return None


def _rebuild_history(path: Path, rebuilt_path: Path) -> RebuildResult:
    """Write the newest intact backup to `rebuilt_path`, and overlay the readable rows of the database at `path`."""
    backup = next((backup for backup in list_backups(path.parent) if not find_damage(backup)), None)
    rebuilt_path.touch(0o600)
    if backup:
        shutil.copyfile(backup, rebuilt_path)
    with (
        contextlib.closing(_open_copy(path, rebuilt_path.with_name(DATABASE_FILE))) as damaged,
        contextlib.closing(connect_database(rebuilt_path)) as target,
    ):
        version = _read_version(damaged)
        check_schema_version(path, version)
        migrate_schema(target, version or SCHEMA_VERSION)
        target.execute("PRAGMA foreign_keys = OFF")
        if version == target.execute("PRAGMA user_version").fetchone()[0]:
            target.execute("BEGIN")
            with target:
                incomplete_tables = salvage_rows(damaged, target)
        else:
            incomplete_tables = set(list_tables(target))
        store = Store(path.parent, target)
        with store.write_transaction():
            if incomplete_tables & BOUT_TABLES:
                repair_references(store, incomplete_tables)
            if "settings" in incomplete_tables and not backup:  # the lost retention may have exceeded the default
                store.execute("UPDATE settings SET keep_days = NULL")
        store.execute("PRAGMA journal_mode = WAL")
        return RebuildResult(backup, incomplete_tables, store.query_scalar("SELECT count() FROM bouts"))


def _open_copy(path: Path, copy_path: Path) -> sqlite3.Connection:
    """Open a copy of `path`, because opening the original could checkpoint or delete its write-ahead log."""
    copy_path.touch(0o600)
    for suffix in ("", "-wal"):
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(f"{path}{suffix}", f"{copy_path}{suffix}")
    size_bytes = copy_path.stat().st_size
    os.truncate(copy_path, size_bytes - size_bytes % PAGE_BYTES)  # a partial page would read as rows of zeros
    connection = sqlite3.connect(copy_path, isolation_level=None)
    connection.execute("PRAGMA writable_schema = ON")  # otherwise SQLite rejects a file shorter than its header states
    return connection


def _read_version(damaged: sqlite3.Connection) -> int:
    try:
        return damaged.execute("PRAGMA user_version").fetchone()[0]
    except sqlite3.Error:
        return 0


def _quarantine_files(path: Path) -> Path | None:
    """Move the database's files to a new directory under DAMAGED_DIRECTORY. Return it, or None if there are none."""
    candidates = (Path(f"{path}{suffix}") for suffix in DATABASE_SUFFIXES)
    paths = [file for file in candidates if file.exists()]
    if not paths:
        return None
    parent = path.parent / DAMAGED_DIRECTORY
    parent.mkdir(0o700, exist_ok=True)
    directory = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))
    for file in paths:
        file.rename(directory / file.name)
    return directory


def _describe_rebuild(rebuild: RebuildResult, damaged_directory: Path | None) -> str:
    if not rebuild.incomplete_tables & BOUT_TABLES:
        text = f"All {rebuild.bout_count} bouts were salvaged in full."
    elif rebuild.backup:
        date = time.strftime("%Y-%m-%d %H:%M", time.localtime(rebuild.backup.stat().st_mtime))
        text = f"{rebuild.bout_count} bouts were restored from the backup of {date} and the readable rows. "
        text += "Later changes may be missing."
    elif rebuild.bout_count:
        text = f"There is no backup. {rebuild.bout_count} bouts were salvaged, and their scores may be incomplete."
    else:
        text = "There is no backup, so a new history was started."
    if "settings" in rebuild.incomplete_tables and not rebuild.backup:
        text += " No video expires until you choose a time again on the History page."
    return text + (f" The damaged file is kept in {damaged_directory}" if damaged_directory else "")
