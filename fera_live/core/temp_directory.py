"""Temporary directories named by their owner's PID, so that a later process can delete those of a killed one."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from fera_live.core.errors import translate_write_errors

DIRECTORY_NAME = re.compile(r"fera-live-(\d+)-\w{8}")


def list_owner_pids(parent: Path) -> list[int]:
    """Return the PID in the name of each temporary directory in `parent`. The process may have exited."""
    return [int(match[1]) for path in parent.glob("fera-live-*") if (match := DIRECTORY_NAME.fullmatch(path.name))]


@contextlib.contextmanager
def create_temp_directory(parent: Path) -> Iterator[Path]:
    """Yield a new directory in `parent`, after deleting those whose owner has exited. Delete it on exit."""
    for path in parent.glob("fera-live-*"):
        match = DIRECTORY_NAME.fullmatch(path.name)
        if match and not psutil.pid_exists(int(match[1])):
            shutil.rmtree(path, ignore_errors=True)
    with translate_write_errors(parent):
        temp_directory = tempfile.TemporaryDirectory(
            prefix=f"fera-live-{os.getpid()}-", dir=parent, ignore_cleanup_errors=True
        )
    with temp_directory as directory:
        yield Path(directory)
