"""Acquires the resources that outlive a run's workers: the store, the bout, the HTTP port and the bus."""

import contextlib
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fera_live.analysis.model_selection.paths import resolve_move_model, resolve_pose_models
from fera_live.analysis.model_selection.selection import InferenceConfig, select_inference_config
from fera_live.bus.broker import open_bus
from fera_live.core.clock import Timestamp
from fera_live.core.temp_directory import create_temp_directory
from fera_live.history.store.bouts import create_bout, erase_unused_videos, resume_bout
from fera_live.history.store.clip_retention import enforce_retention
from fera_live.history.store.database import Store
from fera_live.history.store.records import BoutDetails
from fera_live.history.store.recovery.failover import FailoverStore
from fera_live.history.store.recovery.pending_runs import JOURNAL_FILE, import_abandoned_runs, open_pending_directory
from fera_live.history.store.runs import SavedAccess, create_run, read_saved_access, save_access
from fera_live.history.store.video_runs import finish_video_runs, get_resume_time, resume_video_run
from fera_live.runtime.live.settings import LiveSettings, RunContext, compute_piste_key, compute_video_key
from fera_live.web.server.config import ServerAccess, ServerConfig
from fera_live.web.server.listener import open_listener


@contextlib.contextmanager
def open_run_resources(settings: LiveSettings, host: str, port: int | None) -> Iterator[RunContext]:
    inference_config = None if settings.simulated_poses else _select_inference_config(settings)
    with contextlib.ExitStack() as stack:
        store_directory = settings.store or stack.enter_context(create_temp_directory(Path(tempfile.gettempdir())))
        store = stack.enter_context(Store(store_directory))
        enforce_retention(store)  # first, since the following writes may need the space that it frees
        import_abandoned_runs(store)
        temp_directory = stack.enter_context(create_temp_directory(store.temp_directory))
        store.preallocate_space()
        with store.write_transaction():
            move_model = resolve_move_model(settings.models)
            name = create_run(store, settings.piste_name, settings.call_config, inference_config, move_model)
            saved_access = _resume_previous_run(store, name, settings)
            listener = stack.enter_context(open_listener(host, port, saved_access.port if saved_access else None))
            access = ServerAccess.from_listener(listener, saved_access.tokens if saved_access else ())
            tokens = [access.referee_token, access.audience_token]
            save_access(store, name, SavedAccess(listener.getsockname()[1], tokens))
        stack.callback(_erase_video_names, store)  # runs after the pending directory has been imported
        pending_directory = stack.enter_context(open_pending_directory(store, name))
        bus = stack.enter_context(open_bus(pending_directory / JOURNAL_FILE))
        server_config = ServerConfig(
            store.directory,
            temp_directory,
            settings.call_config,
            Timestamp.from_current_time(),
            settings.models,
            settings.profile_file,
            uses_webcam=settings.is_webcam,
            is_demo=settings.is_demo,
            inference_config=inference_config,
            overrides={name: getattr(settings.profile, name) for name in settings.overridden_fields},
        )
        is_video = isinstance(settings.source, Path)
        start_s = get_resume_time(store, name) if is_video else 0.0
        yield RunContext(name, settings, inference_config, bus, server_config, access, start_s)
        # Reached only on a clean exit. After a crash, the next run reuses the port and the tokens.
        with FailoverStore(store_directory, name) as failover:
            save_access(failover, name, None)
            if is_video:
                finish_video_runs(failover, name)


def _erase_video_names(store: Store) -> None:
    with contextlib.suppress(sqlite3.OperationalError):  # the database is locked; the next run retries
        erase_unused_videos(store)


def _resume_previous_run(store: Store, run: str, settings: LiveSettings) -> SavedAccess | None:
    """Assign a bout to `run`, and return the port and tokens of the previous run if it did not exit cleanly."""
    if settings.is_demo:
        create_bout(store, run, BoutDetails(kind="pool"))
    if not settings.profile_file:
        return None
    if isinstance(settings.source, Path):
        previous_run = resume_video_run(store, run, compute_video_key(settings.source))
    else:
        previous_run = resume_bout(store, run, compute_piste_key(settings.profile_file))
    saved_access = read_saved_access(store, previous_run)
    save_access(store, previous_run, None)
    return saved_access


def _select_inference_config(settings: LiveSettings) -> InferenceConfig:
    models = resolve_pose_models(settings.models, prefer_built_in=settings.is_demo)
    return select_inference_config(models, settings.target_fps)
