"""Child-process set-up, and process pools whose workers outlive neither their context nor their parent."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import TextIO

import psutil

from fera_live.core.log import configure_logging


def initialize_child_process(name: str, parent_pid: int | None = None, log_stream: TextIO | None = None) -> None:
    """Ignore SIGINT, log as `name` to `log_stream` (default: stderr), and exit as soon as the parent process does.

    A terminal sends SIGINT to the whole process group, and only the parent must handle it. `parent_pid` is needed
    only in a process that `multiprocessing` did not start.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    configure_logging(name, log_stream)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int | None) -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    elif parent_pid:
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(parent_pid).wait()
    else:
        return
    os._exit(1)


@contextlib.contextmanager
def create_process_pool(worker_count: int) -> Iterator[ProcessPoolExecutor]:
    """Yield a pool of spawned workers, and kill them on exit: a shutdown would wait for running jobs after Ctrl-C."""
    pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"), initialize_child_process, ("pool",))
    try:
        yield pool
    finally:
        pool.kill_workers()


@contextlib.contextmanager
def override_environment(**variables: str) -> Iterator[None]:
    """Set `variables` in `os.environ` until exit. `multiprocessing` has no other way to pass them to a child."""
    previous_values = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(previous_values)
