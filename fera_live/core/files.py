"""File-system utilities: the user's directories, file fingerprints and atomic writes."""

import contextlib
import io
import os
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal

from platformdirs import user_cache_path, user_config_path

from fera_live.core.errors import InputError, StorageError, translate_write_errors


def get_cache_directory(name: Literal["models", "engines", "batches", "examples", "pistes", "views"]) -> Path:
    """Return a subdirectory of the user's cache, for data that can be downloaded or computed again."""
    return user_cache_path("fera-live", appauthor=False) / name


def get_config_directory() -> Path:
    """Return the directory of the pistes' profiles."""
    return user_config_path("fera-live", appauthor=False)


def get_file_fingerprint(path: Path) -> tuple[object, ...]:
    """Return the absolute path, size and mtime: a cache key that changes with the file, without reading it."""
    file_status = path.stat() if path.is_file() else None
    return str(path.absolute()), file_status and (file_status.st_size, file_status.st_mtime_ns)


def get_partial_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


@contextlib.contextmanager
def open_atomic_writer(path: Path, temp_path: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a temporary file that is synced and renamed to `path` on success, and deleted on failure.

    A reader sees the old or the new content, even after a power failure. An unwritable directory fails on entry.
    The default `temp_path` is fixed, so that a retry replaces the file that a killed writer left.
    """
    temp_path = temp_path or get_partial_path(path)
    with translate_write_errors(path):
        try:
            with temp_path.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temp_path.replace(path)
        finally:
            with contextlib.suppress(OSError):
                temp_path.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content`. A missing parent directory is created with mode 0o700."""
    with translate_write_errors(path):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
    # The name is unique, since several processes can write one cache entry at once.
    with open_atomic_writer(path, path.with_name(f"{path.name}.{secrets.token_hex(4)}.partial")) as file:
        file.write(content)


@contextlib.contextmanager
def create_new_file(path: Path) -> Iterator[io.BytesIO]:
    """Yield a buffer for the result of a long job, and save it as `path` without overwriting a file.

    An unwritable directory fails on entry. If `path` exists on exit, the result is saved in a new subdirectory, and
    `InputError` names it.
    """
    content = io.BytesIO()
    output_path = path
    with translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
        yield content
        try:
            path.touch(exist_ok=False)  # reserves the name atomically
        except FileExistsError:
            output_path = Path(tempfile.mkdtemp(prefix="new-", dir=path.parent), path.name)
    try:
        write_atomically(output_path, content.getvalue())
    except StorageError:
        output_path.unlink(missing_ok=True)
        raise
    if output_path != path:
        raise InputError(f"{path}: was created during the job, so the result is saved as {output_path}")
