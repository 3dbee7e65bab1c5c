"""Deletes clips after the retention period, and before the disk fills. Tracks, calls and decisions are kept.

The period is a setting of the store, and starts as `schema.DEFAULT_RETENTION_DAYS`.

Neither rule relies on a single measurement. Clip ages exclude unconfirmed clock jumps (see `clock_jumps`). Low disk
space deletes clips only if that can restore MIN_FREE_BYTES, only while the free space is observed to grow, and only
up to MAX_DAILY_FRACTION of the total clip size per day.
"""

import contextlib
import logging
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct, convert, field
from msgspec.json import decode

from fera_live.core.clock import Timestamp
from fera_live.history.store.backups import edit_backups
from fera_live.history.store.clock_jumps import DAY_S, MAX_GAP_S, ClockHistory
from fera_live.history.store.database import Store, to_json
from fera_live.history.store.runs import RUN_NAME

MIN_FREE_BYTES = 2 * 10**9
MIN_AGE_S = 3600  # younger clips, which active bouts may need, are never deleted for disk space
MAX_DAILY_FRACTION = 0.1  # maximum daily reduction of the total clip size for disk space
PROBE_BYTES = 20 * 10**6  # after deleting this much, the free space must have grown by at least half of it
MIN_GAP_DAYS = 2  # a gap between usage days of up to this length is never a clock jump
MIN_VALID_DATE = datetime(2026, 1, 1, tzinfo=UTC).timestamp()  # predates fera-live; earlier means a reset clock
REPORTED_REMOVAL_COUNT = 20

RemovalReason = Literal["expired", "low_disk"]

log = logging.getLogger(__name__)


class RetentionState(Struct):
    clock: ClockHistory = field(default_factory=ClockHistory)
    min_total_bytes: int = field(name="min_archive_bytes", default=0)  # floor on the total clip size, for this day


class ClipFile(NamedTuple):
    mtime: float  # Unix time
    size_bytes: int
    path: Path


class ClipRemoval(Struct):
    """A row of `removals`: the clips deleted on one day for one reason. The dates are Unix times."""

    date: float
    reason: RemovalReason
    retention_days: int | None = field(name="keep_days")
    clip_count: int
    size_bytes: int
    oldest_date: float
    newest_date: float


class RetentionReport(Struct):
    removals: list[ClipRemoval]  # newest first
    held_clip_count: int  # expired by the wall clock, but deferred until a clock jump is confirmed


def get_retention_days(store: Store) -> int | None:
    """Return the retention period in days, or None if it is unlimited."""
    return store.query_scalar("SELECT keep_days FROM settings")


def set_retention_days(store: Store, retention_days: int | None) -> None:
    """Set the retention period in the database and its backups, so that a restore does not change it."""

    def write_setting(target: Store) -> None:
        target.execute("UPDATE settings SET keep_days = ?", retention_days)

    write_setting(store)
    edit_backups(store, write_setting)


def get_disk_deficit(store: Store) -> int:
    """Return MIN_FREE_BYTES minus the free bytes. It is negative if there is enough space."""
    return MIN_FREE_BYTES - shutil.disk_usage(store.directory).free


def enforce_retention(store: Store, run_start: Timestamp | None = None, run: str | None = None) -> None:
    """Delete expired clips, then the oldest ones if disk space is low. `run_start` is the start of the live `run`."""
    now = time.time()
    retention_days = get_retention_days(store)
    state = _read_state(store)
    saved_state = to_json(state)
    clips = _list_clips(store)
    # A clip written while the wall clock was wrong has its mtime reset to now, which restarts its retention period.
    misdated = {clip for clip in clips if clip.mtime < MIN_VALID_DATE <= now}
    if run_start:
        min_mtime = now - run_start.age_s - MIN_AGE_S
        misdated |= {clip for clip in clips if clip.mtime < min_mtime and clip.path.name.startswith(f"{run}-")}
    is_new_day = state.clock.is_new_day(now)
    if is_new_day:
        state.min_total_bytes = 0
        if state.clock.day_start is None and clips:
            state.clock.day_start = min(now, clips[-1].mtime)
        if period := state.clock.start_day(now, _get_max_gap(retention_days)):
            misdated |= {clip for clip in clips if period[0] <= clip.mtime <= period[1]}
    for clip in misdated:
        with contextlib.suppress(FileNotFoundError):
            os.utime(clip.path, (now, now))
    expired, deferred = _find_expired_clips(
        [clip for clip in clips if clip not in misdated], state.clock, retention_days, now
    )
    if deferred and is_new_day:
        log.warning(
            "the clock has jumped ahead to %s; %d clips that would have expired are kept until that date is confirmed",
            *(_format_date(now), len(deferred)),
        )
    _record_removal(store, "expired", [clip for clip in expired if _remove_clip(clip)])
    if to_json(state) != saved_state:
        _write_state(store, state)
    deficit_bytes = get_disk_deficit(store)
    if deficit_bytes > 0:
        _record_removal(store, "low_disk", list(_delete_oldest_clips(store, state, deficit_bytes, now)))


def read_retention_report(store: Store) -> RetentionReport:
    rows = store.execute("SELECT * FROM removals ORDER BY id DESC LIMIT ?", REPORTED_REMOVAL_COUNT)
    _, deferred = _find_expired_clips(
        _list_clips(store), _read_state(store).clock, get_retention_days(store), time.time()
    )
    return RetentionReport(convert([dict(row) for row in rows], list[ClipRemoval]), len(deferred))


def _get_max_gap(retention_days: int | None) -> float:
    """Return the jump threshold in seconds. A smaller clock error is undetected, and shortens retention by as much."""
    return MAX_GAP_S if retention_days is None else DAY_S * max(retention_days / 3, MIN_GAP_DAYS)


def _find_expired_clips(
    clips: Iterable[ClipFile], clock: ClockHistory, retention_days: int | None, now: float
) -> tuple[list[ClipFile], list[ClipFile]]:
    """Return the expired clips, and the deferred ones, which are expired only if unconfirmed jumps are counted."""
    expired: list[ClipFile] = []
    deferred: list[ClipFile] = []
    for clip in clips:
        if retention_days is not None and now - clip.mtime > retention_days * DAY_S:
            (expired if clock.get_confirmed_age(clip.mtime, now) > retention_days * DAY_S else deferred).append(clip)
    return expired, deferred


def _delete_oldest_clips(store: Store, state: RetentionState, deficit_bytes: int, now: float) -> Iterator[ClipFile]:
    """Delete and yield the oldest clips. The daily limit is a floor on total size, so new clips can replace old."""
    clips = _list_clips(store)
    total_bytes = sum(clip.size_bytes for clip in clips)
    min_total_bytes = max(state.min_total_bytes, round(total_bytes * (1 - MAX_DAILY_FRACTION)))
    removable = []
    allowance_bytes = total_bytes - min_total_bytes
    for clip in clips:
        allowance_bytes -= clip.size_bytes
        if allowance_bytes < 0 or state.clock.get_confirmed_age(clip.mtime, now) < MIN_AGE_S:
            break
        removable.append(clip)
    if sum(clip.size_bytes for clip in removable) < deficit_bytes:
        return
    state.min_total_bytes = min_total_bytes
    _write_state(store, state)
    removed_bytes = 0
    for clip in removable:
        remaining_bytes = get_disk_deficit(store)
        if remaining_bytes <= 0:
            return
        if removed_bytes >= PROBE_BYTES and deficit_bytes - remaining_bytes < removed_bytes / 2:
            log.warning(
                "%s: deleting clips frees no disk space; no more are deleted for space today", store.clip_directory
            )
            state.min_total_bytes = sys.maxsize
            _write_state(store, state)
            return
        if _remove_clip(clip):
            removed_bytes += clip.size_bytes
            yield clip


def _remove_clip(clip: ClipFile) -> bool:
    try:
        clip.path.unlink()
    except OSError:  # another process deleted it, or it is open for playback on Windows
        return False
    return True


def _record_removal(store: Store, reason: RemovalReason, clips: list[ClipFile]) -> None:
    if not clips:
        return
    now = time.time()
    retention_days = get_retention_days(store)
    size_bytes = sum(clip.size_bytes for clip in clips)
    explanations = {
        "expired": f"video is kept for {retention_days} days",
        "low_disk": f"less than {MIN_FREE_BYTES / 1e9:g} GB was free",
    }
    log.warning(
        "removed %d clips (%.0f MB) recorded from %s to %s: %s",
        *(len(clips), size_bytes / 1e6, _format_date(clips[0].mtime), _format_date(clips[-1].mtime)),
        explanations[reason],
    )
    store.execute(
        """INSERT INTO removals (day, date, reason, keep_days, clip_count, size_bytes, oldest_date, newest_date)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (day, reason) DO UPDATE SET keep_days = excluded.keep_days,
        clip_count = clip_count + excluded.clip_count, size_bytes = size_bytes + excluded.size_bytes,
        oldest_date = min(oldest_date, excluded.oldest_date), newest_date = max(newest_date, excluded.newest_date)""",
        *(_format_date(now), now, reason, retention_days, len(clips), size_bytes, clips[0].mtime, clips[-1].mtime),
    )


def _format_date(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(max(timestamp, 0)))


def _read_state(store: Store) -> RetentionState:
    return decode(store.query_scalar("SELECT retention FROM settings"), type=RetentionState)


def _write_state(store: Store, state: RetentionState) -> None:
    store.execute("UPDATE settings SET retention = ?", to_json(state))


def _list_clips(store: Store) -> list[ClipFile]:
    """Return the clip files that match RUN_NAME, oldest first."""
    clips = []
    for entry in os.scandir(store.clip_directory):
        with contextlib.suppress(FileNotFoundError):
            if RUN_NAME.match(entry.name):
                clips.append(ClipFile(entry.stat().st_mtime, entry.stat().st_size, Path(entry.path)))
    return sorted(clips)
