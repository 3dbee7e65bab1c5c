"""The store directory and its SQLite connection. Any number of processes may open one store concurrently."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import msgspec

from fera_live.core.errors import InputError, StorageError
from fera_live.core.sqlite import preallocate_database
from fera_live.history.store.redaction import redact_stream_sources
from fera_live.history.store.schema import SCHEMA_VERSION, migrate_schema

DATABASE_FILE = "history.sqlite"
BACKUP_DIRECTORY = "backups"
TEMP_DIRECTORY = "scratch"


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def connect_database(path: Path | str) -> sqlite3.Connection:
    """Open an autocommit connection that any thread may use, one at a time."""
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    connection.row_factory = sqlite3.Row
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")  # overwrites freed pages, so deleted names leave the file
    return connection


def create_storage_error(directory: Path, error: Exception) -> StorageError:
    """Wrap an OSError or sqlite3.Error from the store in `directory`."""
    reason = getattr(error, "strerror", error)
    return StorageError(f"{directory / DATABASE_FILE}: cannot read or write the history database ({reason})")


def check_schema_version(path: Path, version: int) -> None:
    if version > SCHEMA_VERSION:
        raise InputError(
            f"{path}: was written by a later fera-live (schema version {version}; this release reads {SCHEMA_VERSION})"
        )


def has_stored_files(directory: Path) -> bool:
    """Return whether backups, clips or tracks exist. If so, an empty or missing database means data loss."""
    run_name = f"{'[0-9]' * 8}-{'[0-9]' * 6}-*"
    patterns = f"{BACKUP_DIRECTORY}/history-*.sqlite", f"clips/{run_name}", f"tracks/{run_name}"
    return any(any(directory.glob(pattern)) for pattern in patterns)


class Store:
    """One connection, for one thread at a time. A `write_transaction` block is durable once it exits."""

    def __init__(self, directory: Path, connection: sqlite3.Connection | None = None) -> None:
        """Create or migrate the store. `connection` replaces the directory's database, for example with a backup."""
        self.directory = directory
        self.clip_directory = directory / "clips"
        self.track_directory = directory / "tracks"
        self.temp_directory = directory / TEMP_DIRECTORY
        self.pending_directory = directory / "pending"
        subdirectories = self.clip_directory, self.track_directory, self.temp_directory, self.pending_directory
        try:
            for path in (directory, *subdirectories):
                path.mkdir(0o700, parents=True, exist_ok=True)
            self.connection = connection or self._open_connection()
            self._upgrade_schema()
        except (OSError, sqlite3.Error) as error:
            raise create_storage_error(directory, error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        if isinstance(error, sqlite3.Error):
            raise create_storage_error(self.directory, error) from error

    def close(self) -> None:
        self.connection.close()

    def get_clip_path(self, run: str, id_in_run: str) -> Path:
        return self.clip_directory / f"{run}-{id_in_run}.mp4"

    def get_track_path(self, run: str, id_in_run: str) -> Path:
        return self.track_directory / f"{run}-{id_in_run}.npz"

    def execute(self, statement: str, *parameters: object) -> sqlite3.Cursor:
        return self.connection.execute(statement, parameters)

    def query_scalar(self, statement: str, *parameters: object) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        row = self.execute(statement, *parameters).fetchone()
        return row and row[0]

    @property
    def data_version(self) -> int:
        """A counter that changes whenever another connection commits."""
        return self.query_scalar("PRAGMA data_version")

    def preallocate_space(self) -> None:
        preallocate_database(self.connection)

    def write_transaction(self) -> contextlib.AbstractContextManager[None]:
        return self._open_transaction("IMMEDIATE")

    def read_transaction(self) -> contextlib.AbstractContextManager[None]:
        return self._open_transaction("DEFERRED")

    @contextlib.contextmanager
    def _open_transaction(self, mode: str) -> Iterator[None]:
        """A nested call joins the enclosing transaction."""
        if self.connection.in_transaction:
            yield
            return
        self.execute(f"BEGIN {mode}")
        with self.connection:
            yield

    def _open_connection(self) -> sqlite3.Connection:
        path = self.directory / DATABASE_FILE
        if not (path.exists() and path.stat().st_size) and has_stored_files(self.directory):
            raise StorageError(f"{path}: is empty or missing; start `fera-live history` to recover it")
        # Never open an existing file here: closing the descriptor would release this process's POSIX locks on it.
        with contextlib.suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
        return connect_database(path)

    def _upgrade_schema(self) -> None:
        version = self.query_scalar("PRAGMA user_version")
        check_schema_version(self.directory / DATABASE_FILE, version)
        if version == 3:
            redact_stream_sources(self.connection)
        if version < SCHEMA_VERSION:
            migrate_schema(self.connection, SCHEMA_VERSION)
