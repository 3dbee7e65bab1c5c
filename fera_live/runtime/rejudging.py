"""Recomputes the calls of corrected and added touches from their stored tracks. The server starts it on demand."""

import contextlib
import logging
import sqlite3
import time
from pathlib import Path

import typer

from fera_live.analysis.model_selection.paths import resolve_move_model
from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import Call, Message, merge_explanations
from fera_live.bus.stage import run_stages
from fera_live.core.errors import ReportedError, skip_on_reported_error
from fera_live.core.fencing import Language
from fera_live.core.process import initialize_child_process
from fera_live.history.store.database import Store
from fera_live.history.store.model_registry import ModelRegistry
from fera_live.history.store.touches import decode_touch, encode_call, get_clip_start, read_poses, update_touch
from fera_live.history.store.work_queues import read_next_pending_call, read_pending_call
from fera_live.runtime import stage_factory

POLL_INTERVAL_S = 0.05
IDLE_TIMEOUT_S = 600  # the process exits after this long without work; until then its models stay loaded

log = logging.getLogger(__name__)


def judge_next_touch(store: Store, config: CallConfig, models: Path | None = None) -> bool:
    """Judge one touch that needs a call, with its run's weapon. Return False if there is none."""
    row = read_next_pending_call(store)
    if not row:
        return False
    try:
        call = _judge_touch(store, row, config._replace(weapon=row["weapon"]), models)
    except Exception:  # a touch that cannot be judged must not block the queue
        log.exception("touch %d of bout %d cannot be judged, and is left without a call", row["number"], row["bout"])
        call = None
    with store.write_transaction():
        current = read_pending_call(store, row["id"])
        # Optimistic concurrency: if the touch was corrected again or its clip arrived meanwhile, it stays pending.
        if current and (decode_touch(current), current["clip"]) == (decode_touch(row), row["clip"]):
            update_touch(store, row["id"], **encode_call(call), needs_call=False)
    return True


def _judge_touch(store: Store, row: sqlite3.Row, config: CallConfig, models: Path | None) -> Call:
    touch = decode_touch(row)
    messages: list[Message] = [touch]
    with contextlib.suppress(ReportedError):  # with no readable track, the referee stage abstains
        messages += read_poses(store.get_track_path(row["run"], row["id_in_run"]), get_clip_start(row))
    with skip_on_reported_error():
        fitted_model = ModelRegistry(store.directory, config.weapon).load_priority_model()
        if fitted_model:
            config = config._replace(priority_params=fitted_model.params)
    pipeline = [
        stage_factory.create_moves_stage(resolve_move_model(models), [touch.hit_time_s]),
        stage_factory.create_referee_stage(config),
    ]
    return next(message for message in merge_explanations(run_stages(pipeline, messages)) if isinstance(message, Call))


def main(
    directory: Path,
    parent_pid: int,
    language: Language,
    confidence: float | None = None,
    models: Path | None = None,
    language_model: bool = True,
) -> None:
    initialize_child_process("rejudging", parent_pid)
    config = CallConfig(
        language=language, min_confidence=confidence, language_model="student" if language_model else "none"
    )
    last_activity_s = time.monotonic()
    with Store(directory) as store:
        while time.monotonic() - last_activity_s < IDLE_TIMEOUT_S:
            if judge_next_touch(store, config, models):
                last_activity_s = time.monotonic()
            else:
                time.sleep(POLL_INTERVAL_S)


if __name__ == "__main__":
    typer.run(main)
