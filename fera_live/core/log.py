"""Logging: warnings on standard error, and a rotating log file that holds no user data.

A warning quotes file names, hosts and devices, and any of them can name a fencer. The terminal shows it in full. The
file masks every argument that is not a number, so it can go into a bug report and outlive a deleted bout. Text
reaches the file only through `log_event` or as `Unmasked`, and neither may hold anything that a user chose.
"""

import contextlib
import functools
import logging
import os
import sys
import threading
import traceback
from numbers import Number
from pathlib import Path
from queue import SimpleQueue
from typing import TextIO

VERBOSE_VARIABLE = "FERA_LIVE_VERBOSE"  # an environment variable, so that child processes inherit --verbose
MAX_FILE_BYTES = 2 * 10**6
BACKUP_COUNT = 4
FLUSH_TIMEOUT_S = 0.5
MASK = "***"
TERMINAL_FORMAT = "fera-live: %(message)s"
DETAILED_FORMAT = "%(asctime)s %(levelname)-7s %(process_name)s[%(process)d] %(message)s"

# Outside the `fera_live` hierarchy, whose handlers forward its records to users as warnings.
_event_logger = logging.getLogger("fera_live_events")


class Unmasked(str):
    """An argument of a warning that only the program chose, such as a process name, and so the file may show."""


def get_log_path() -> Path:
    from platformdirs import user_log_path

    return user_log_path("fera-live", appauthor=False) / "fera-live.log"


def configure_logging(process_name: str = "main", stream: TextIO | None = None) -> None:
    """Log to the file and to `stream` (default: standard error), replacing this process's earlier configuration."""
    is_verbose = bool(os.environ.get(VERBOSE_VARIABLE))
    defaults = {"process_name": process_name}
    terminal_handler = logging.StreamHandler(stream or sys.stderr)
    terminal_handler.setFormatter(
        logging.Formatter(DETAILED_FORMAT if is_verbose else TERMINAL_FORMAT, defaults=defaults)
    )
    file_handler = _get_file_handler()
    file_handler.setFormatter(_MaskingFormatter(DETAILED_FORMAT, defaults=defaults))
    logging.root.handlers = [terminal_handler, file_handler]
    _event_logger.handlers = logging.root.handlers.copy() if is_verbose else [file_handler]
    _event_logger.setLevel(logging.DEBUG if is_verbose else logging.INFO)
    _event_logger.propagate = False
    threading.excepthook = _log_thread_crash


def log_event(template: str, *values: object, level: int = logging.INFO) -> None:
    """Log `template % values` unmasked. `values` must hold no path, URL, token or name that a user chose."""
    if _event_logger.handlers:
        _event_logger.log(level, template, *values)


def log_failure(action: str, error: BaseException) -> None:
    """Log that `action` failed, with the traceback of `error` but not its message."""
    log_event("%s: %s%s", action, describe_exception(error), _format_frames(error), level=logging.ERROR)


def flush_log() -> None:
    """Write the queued lines. A process that leaves through `os._exit` calls this first."""
    _get_file_handler().flush()


def read_log_lines(line_count: int) -> list[str]:
    """Return the last `line_count` lines of the log, from before its last rotation too."""
    flush_log()
    path = get_log_path()
    lines: list[str] = []
    for part in (path.with_name(f"{path.name}.1"), path):
        with contextlib.suppress(OSError):
            lines += part.read_text("utf-8", "replace").splitlines()
    return lines[-line_count:]


def describe_exception(error: BaseException) -> str:
    """Return the type, OS error and raising line of `error` and of its causes. Messages can quote user data."""
    description = type(error).__name__
    if isinstance(error, OSError) and error.errno:
        description += f" ({os.strerror(error.errno)})"
    if sqlite_code := getattr(error, "sqlite_errorname", None):
        description += f" ({sqlite_code})"
    if frames := _list_frames(error):
        description += f" at {frames[-1]}"
    cause = error.__cause__ if error.__suppress_context__ else error.__context__
    return f"{description}, from {describe_exception(cause)}" if cause else description


def _log_thread_crash(crash: threading.ExceptHookArgs) -> None:
    if isinstance(crash.exc_value, Exception):
        log_failure("a thread crashed", crash.exc_value)
    threading.__excepthook__(crash)


def _list_frames(error: BaseException) -> list[str]:
    """Return `module:line in function` for each frame. A source file's path would name the user's account."""
    return [
        f"{frame.f_globals.get('__name__')}:{line_number} in {frame.f_code.co_name}"
        for frame, line_number in traceback.walk_tb(error.__traceback__)
    ]


def _format_frames(error: BaseException) -> str:
    return "".join(f"\n    {frame}" for frame in _list_frames(error))


class _MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        if record.name == _event_logger.name:
            return super().format(record)
        message = MASK  # a library may have interpolated its values already, so none of its text is safe
        if not isinstance(record.msg, str):
            message = str(_mask_value(record.msg))
        elif record.name.partition(".")[0] == "fera_live" and isinstance(record.args, tuple):
            message = record.msg % tuple(map(_mask_value, record.args)) if record.args else record.msg
        message = f"{record.name}:{record.lineno}: {message}"
        error = sys.exception()  # a warning is formatted on its caller's thread, often inside an `except` block
        if error and record.exc_info:
            message += f": {describe_exception(error)}{_format_frames(error)}"
        elif error and not any(value is error for value in record.args or ()):
            message += f" [{describe_exception(error)}]"
        masked_fields = {"msg": message, "args": None, "exc_info": None, "exc_text": None, "stack_info": None}
        return super().format(logging.makeLogRecord(vars(record) | masked_fields))


def _mask_value(value: object) -> object:
    if isinstance(value, BaseException):
        return describe_exception(value)
    return value if isinstance(value, Number | Unmasked) else MASK


class _BackgroundFileHandler(logging.Handler):
    """Writes on a thread, so that a slow disk, or a frozen process that holds the file's lock, delays no call."""

    def __init__(self) -> None:
        super().__init__()
        self._queue: SimpleQueue[tuple[Path, str] | threading.Event] = SimpleQueue()
        self._thread: threading.Thread | None = None

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._queue.put((get_log_path(), self.format(record)))
        except Exception:  # logging's contract: a bad template never raises in the caller
            self.handleError(record)
        if not self._thread:
            self._thread = threading.Thread(target=self._write_queued_lines, name="log", daemon=True)
            self._thread.start()

    def flush(self) -> None:
        if self._thread:
            self._queue.put(is_written := threading.Event())
            is_written.wait(FLUSH_TIMEOUT_S)

    def _write_queued_lines(self) -> None:
        while True:
            item = self._queue.get()
            if isinstance(item, threading.Event):
                item.set()
                continue
            path, line = item
            with contextlib.suppress(OSError):  # an unwritable log must not stop a bout; `doctor` reports it
                _open_log_file(path).emit(logging.makeLogRecord({"msg": line}))


@functools.cache
def _get_file_handler() -> _BackgroundFileHandler:
    return _BackgroundFileHandler()


@functools.cache
def _open_log_file(path: Path) -> logging.Handler:
    """Return a handler that locks `path` for each line, since every process of every run appends and rotates."""
    from concurrent_log_handler import ConcurrentRotatingFileHandler

    logging.raiseExceptions = False  # or a full disk prints a traceback for each line
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    return ConcurrentRotatingFileHandler(
        path, maxBytes=MAX_FILE_BYTES, backupCount=BACKUP_COUNT, encoding="utf-8", keep_file_open=False
    )
