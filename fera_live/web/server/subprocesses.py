"""The worker processes that the server starts with `python -m`, for analysis and exports."""

import contextlib
import subprocess
import sys
from collections.abc import Iterable
from enum import StrEnum
from typing import IO

import psutil

INTERPRETER_FLAGS = ["-P", "-X", "utf8", "-m"]  # -P keeps the user's working directory off `sys.path`


class WorkerModule(StrEnum):
    """Named by string, as each module is in a higher layer or imports libraries that the server must not load."""

    MP4_EXPORT = "fera_live.web.export.mp4_export"
    REJUDGING = "fera_live.runtime.rejudging"
    REVIEWER = "fera_live.learning.feedback.reviewer_worker"
    UPLOAD = "fera_live.cli.upload_worker"


def format_options(**options: object) -> list[str]:
    """Return `--name=value` for each option that is not None."""
    return [f"--{name}={value}" for name, value in options.items() if value is not None]


def start_background_process(
    module: WorkerModule, arguments: Iterable[object], stderr: int | IO[str], is_urgent: bool = False
) -> subprocess.Popen[str]:
    """Run `module` with stdout piped. Unless `is_urgent`, it has idle priority, so it cannot delay the live stages."""
    command = [sys.executable, *INTERPRETER_FLAGS, module, *map(str, arguments)]
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr, encoding="utf-8"
    )
    if not is_urgent:
        with contextlib.suppress(psutil.Error):
            psutil.Process(process.pid).nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))
    return process


def kill_background_processes() -> None:
    """Kill every descendant that `start_background_process` started, as it would otherwise outlive the program."""
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if process.cmdline()[1 : len(INTERPRETER_FLAGS) + 1] == INTERPRETER_FLAGS:
                process.kill()
