"""Expected failures, which are reported as one line, and helpers that raise or handle them."""

import contextlib
import logging
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path


class ReportedError(Exception):
    """An expected failure. The CLI prints its message, which names the subject and the cause, and exits with 2."""

    def __init__(self, message: str, code: str | None = None) -> None:
        """`code` identifies the cause, for a page that has its own wording for it."""
        super().__init__(message)
        self.code = code


class InputError(ReportedError):
    """An argument, file or request is invalid. Retrying it cannot succeed."""


class DeviceError(ReportedError):
    """A camera, scoring box, microphone or network peer is unavailable. A retry may succeed."""


class StorageError(ReportedError):
    """A disk or database is full, locked or unwritable. A retry may succeed."""


@contextlib.contextmanager
def skip_on_reported_error() -> Iterator[None]:
    """Log and suppress a `ReportedError`, so that one invalid file does not abort a job over many."""
    try:
        yield
    except ReportedError as error:
        logging.getLogger(__name__).warning("%s; left out", error)


@contextlib.contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` into a `StorageError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"{path}: cannot be written ({error.strerror})") from error


def summarize_exception(error: Exception) -> str:
    """Return the first line of the message of `error`, or of its cause, or else the name of its type."""
    return str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".:") or type(error).__name__


def require_extra(extra: str, requirement: str, *modules: str) -> None:
    """Raise `InputError`, starting with `requirement`, unless `modules` are installed. Imports are slow and avoided."""
    if not all(map(find_spec, modules)):
        raise InputError(f"{requirement}: install fera-live with its `{extra}` extra, as in pip install '.[{extra}]'")
