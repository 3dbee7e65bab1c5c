"""The server's background jobs: clip retention, backups, and supervision of the rejudging and reviewer processes."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

from fera_live.core.errors import ReportedError
from fera_live.history.store.backups import BACKUP_INTERVAL_S, update_backups
from fera_live.history.store.clip_retention import enforce_retention
from fera_live.history.store.database import Store
from fera_live.history.store.queries import has_pending_calls
from fera_live.web.server.config import ServerConfig
from fera_live.web.server.subprocesses import WorkerModule, format_options, start_background_process

CLEANUP_INTERVAL_S = 60
RETRY_DELAY_S = 10
PENDING_POLL_S = 0.1

log = logging.getLogger(__name__)


def start_background_jobs(config: ServerConfig, run: str | None) -> None:
    """Start each job on a daemon thread. `run` is the name of the live run, if there is one."""
    jobs: list[Callable[[ServerConfig], None]] = [partial(_run_retention_loop, run=run), _supervise_rejudging]
    if not config.is_demo:
        jobs.append(_run_backup_loop)
    if config.call_config.reviewer_path:
        jobs.append(_supervise_reviewer)
    for job in jobs:
        threading.Thread(target=job, args=(config,), daemon=True).start()


def _supervise_reviewer(config: ServerConfig) -> None:
    """Run the reviewer process, and restart it unless it exits with code 2, which means an invalid checkpoint."""
    arguments = config.store_directory, config.call_config.reviewer_path, config.call_config.weapon, os.getpid()
    while True:
        with start_background_process(WorkerModule.REVIEWER, arguments, sys.stderr) as process:
            if process.wait() == 2:
                return
        time.sleep(RETRY_DELAY_S)


def _supervise_rejudging(config: ServerConfig) -> None:
    """Start the process that judges corrected touches whenever one is pending, including any from before a restart."""
    call_config = config.call_config
    arguments = [config.store_directory.absolute(), os.getpid(), call_config.language]
    arguments += format_options(confidence=call_config.min_confidence, models=config.models_directory)
    # A second copy of a user's large language model could exhaust the memory, so the templated explanation is used.
    if call_config.language_model != "student":
        arguments.append("--no-language-model")
    while True:
        try:
            with Store(config.store_directory) as store:
                while not has_pending_calls(store):
                    time.sleep(PENDING_POLL_S)
            with start_background_process(WorkerModule.REJUDGING, arguments, sys.stderr, is_urgent=True) as process:
                if process.wait() == 0:
                    continue
        except (ReportedError, OSError) as error:
            log.warning("corrected touches cannot be judged (%s)", error)
        time.sleep(RETRY_DELAY_S)


def _run_retention_loop(config: ServerConfig, run: str | None) -> None:
    while True:
        try:
            with Store(config.store_directory) as store:
                enforce_retention(store, config.start_time, run)
        except (ReportedError, OSError) as error:
            log.warning("expired clips cannot be deleted (%s)", error)
        time.sleep(CLEANUP_INTERVAL_S)


def _run_backup_loop(config: ServerConfig) -> None:
    while True:
        try:
            with Store(config.store_directory) as store:
                update_backups(store)
        except (ReportedError, OSError) as error:
            log.warning("%s", error)
        time.sleep(BACKUP_INTERVAL_S)
