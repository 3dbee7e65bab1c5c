"""Write operations on bouts: create, resume, edit and delete them, and add or undo their events."""

import sqlite3
import time
from functools import partial

from msgspec.json import decode
from msgspec.structs import replace

from fera_live.core.files import get_partial_path
from fera_live.core.text import normalize_token
from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.events import AddTouchEvent, BoutEvent, CorrectionEvent, DecisionEvent
from fera_live.history.store.added_touches import delete_added_touch, find_last_touch_id, insert_touch
from fera_live.history.store.backups import edit_backups
from fera_live.history.store.corrections import contradicts_decision, suspend_corrections
from fera_live.history.store.database import Store, to_json
from fera_live.history.store.queries import IS_LISTED, read_bout, read_touch_row
from fera_live.history.store.records import BoutDetails, NotFoundError

MAX_RESUME_AGE_S = 2 * 3600


def get_or_create_current_bout(store: Store, run: str, template: BoutDetails | None = None) -> int:
    """Return the id of the run's current bout. If there is none, create one from `template`, without its names."""
    bout_id = store.query_scalar("SELECT bout FROM runs WHERE name = ?", run)
    return bout_id or create_bout(store, run, (template or BoutDetails()).create_anonymous_copy())


def create_bout(store: Store, run: str, details: BoutDetails) -> int:
    """Create a bout, make it the current bout of `run`, and return its id."""
    with store.write_transaction():
        bout_id = store.query_scalar(
            """INSERT INTO bouts (source, started, changed, trainee_since, details, clock, words)
            SELECT source, ?1, ?1, (SELECT trainee_since FROM bouts WHERE id = runs.bout), '{}', ?2, ''
            FROM runs WHERE name = ?3 RETURNING id""",
            *(time.time(), to_json(BoutClock()), run),
        )
        store.execute("UPDATE runs SET bout = ? WHERE name = ?", bout_id, run)
        set_details(store, bout_id, details)
    return bout_id


def resume_bout(store: Store, run: str, piste: str) -> str | None:
    """Continue the last bout of `piste` in `run`, or create one with the same settings if it has a winner.

    Return the previous run, or None if there is none within MAX_RESUME_AGE_S.
    """
    previous_run = store.execute(
        """SELECT name, bout, changed FROM runs JOIN bouts ON id = bout WHERE piste = ?
        ORDER BY runs.rowid DESC LIMIT 1""",
        piste,
    ).fetchone()
    store.execute("UPDATE runs SET piste = ? WHERE name = ?", piste, run)
    if not previous_run or previous_run["changed"] < time.time() - MAX_RESUME_AGE_S:
        return None
    store.execute("UPDATE runs SET bout = ? WHERE name = ?", previous_run["bout"], run)
    bout = read_bout(store, previous_run["bout"], 0)
    if bout.sheet.winner:
        create_bout(store, run, bout.details.create_anonymous_copy())
    return previous_run["name"]


def find_unfinished_pistes(store: Store) -> set[str]:
    """Return the pistes whose run is active, or crashed within MAX_RESUME_AGE_S."""
    statement = "SELECT piste FROM runs JOIN bouts ON id = bout WHERE links NOT NULL AND changed > ?"
    return {piste for (piste,) in store.execute(statement, time.time() - MAX_RESUME_AGE_S)}


def set_details(store: Store, bout_id: int, details: BoutDetails) -> None:
    with store.write_transaction():
        search_text = normalize_token(f"{details.left} {details.right} {read_bout(store, bout_id, 0).source}")
        store.execute(
            """UPDATE bouts SET details = ?1, words = ?2, changed = ?3,
            trainee_since = CASE WHEN ?4 THEN coalesce(trainee_since, ?3) END WHERE id = ?5""",
            *(to_json(details), search_text, time.time(), details.trainee, bout_id),
        )


def set_clock(store: Store, bout_id: int, clock: BoutClock) -> None:
    """Store `clock` as stopped, unless it is in a rest, so that a resumed bout starts halted."""
    stopped_clock = replace(clock, running=clock.resting)
    store.execute("UPDATE bouts SET clock = ?, changed = ? WHERE id = ?", to_json(stopped_clock), time.time(), bout_id)


def add_event(store: Store, bout_id: int, event: BoutEvent, idempotency_key: str | None = None) -> int | None:
    """Append `event` and return its id, or None if it changes nothing.

    A retry with the same `idempotency_key` returns the original id. Raise NotFoundError if the bout was deleted.
    """
    with store.write_transaction():
        if not store.execute("UPDATE bouts SET changed = ? WHERE id = ?", time.time(), bout_id).rowcount:
            raise NotFoundError
        if idempotency_key:
            statement = "SELECT id FROM acts WHERE bout = ? AND key = ?"
            if existing_id := store.query_scalar(statement, bout_id, idempotency_key):
                return existing_id
        match event:
            case DecisionEvent():
                return _add_decision(store, bout_id, event, idempotency_key)
            case CorrectionEvent():
                return _add_correction(store, bout_id, event, idempotency_key)
            case AddTouchEvent():
                return _insert_event(store, bout_id, insert_touch(store, bout_id, event), event, idempotency_key)
        return _insert_event(store, bout_id, find_last_touch_id(store, bout_id), event, idempotency_key)


def undo_event(store: Store, bout_id: int, event_id: int) -> None:
    """Delete the event. It is addressed by id, so concurrent undo requests from two tablets delete only one."""
    with store.write_transaction():
        row = store.execute("DELETE FROM acts WHERE id = ? AND bout = ? RETURNING *", event_id, bout_id).fetchone()
        if not row:
            return
        match decode(row["act"], type=BoutEvent):
            case AddTouchEvent():
                delete_added_touch(store, row["touch"])
            case CorrectionEvent():
                _revert_correction(store, read_touch_row(store, row["touch"]), event_id)
        update_decision(store, bout_id, row["touch"])


def delete_bout(store: Store, bout_id: int) -> None:
    """Delete the bout from the database and its backups. Its files are deleted first, so a crash orphans none."""
    with store.write_transaction():
        for run, id_in_run in store.execute("SELECT run, id_in_run FROM touches WHERE bout = ?", bout_id).fetchall():
            track_path = store.get_track_path(run, id_in_run)
            for path in (store.get_clip_path(run, id_in_run), track_path, get_partial_path(track_path)):
                path.unlink(missing_ok=True)
        _delete_bout_rows(store, bout_id)
    edit_backups(store, partial(_delete_bout_rows, bout_id=bout_id))
    store.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _delete_bout_rows(store: Store, bout_id: int) -> None:
    with store.write_transaction():
        store.execute("DELETE FROM bouts WHERE id = ?", bout_id)
        _delete_unused_videos(store)


def erase_unused_videos(store: Store) -> None:
    """Erase the video file names that `delete_bout` kept because their runs were still active."""
    if _find_unused_videos(store):
        _delete_unused_videos(store)
        edit_backups(store, _delete_unused_videos)


def _delete_unused_videos(store: Store) -> None:
    """Delete unused videos' runs and empty bouts. Users cannot, and a file name often names the fencers."""
    with store.write_transaction():
        for source in _find_unused_videos(store):
            store.execute("DELETE FROM bouts WHERE source = ?", source)
            store.execute("DELETE FROM runs WHERE source = ? AND name NOT IN (SELECT run FROM touches)", source)


def _find_unused_videos(store: Store) -> list[str]:
    """Return the video sources with no listed bout, and no run that is active or has a pending directory."""
    statement = f"""SELECT source FROM runs WHERE source NOT IN (SELECT source FROM bouts WHERE {IS_LISTED})
        GROUP BY source HAVING min(coalesce(piste GLOB 'video:*', links IS NULL))
        AND NOT max(name IN (SELECT value FROM json_each(?)))"""
    pending_runs = [path.name for path in store.pending_directory.iterdir()]
    return [source for (source,) in store.execute(statement, to_json(pending_runs))]


def _add_decision(store: Store, bout_id: int, event: DecisionEvent, idempotency_key: str | None) -> int | None:
    row = _get_bout_touch(store, bout_id, event.touch)
    if row["decided"] == event.decision:
        return None  # duplicate request: a double tap, or the same decision from another tablet
    if row["is_removed"]:
        raise NotFoundError
    if row["awaits_trainee"]:
        store.execute("UPDATE touches SET trainee_call = ? WHERE id = ?", event.decision, event.touch)
    return _insert_event(store, bout_id, event.touch, event, idempotency_key)


def _add_correction(store: Store, bout_id: int, event: CorrectionEvent, idempotency_key: str | None) -> int | None:
    row = _get_bout_touch(store, bout_id, event.touch)
    old_lamps = decode(row["lamps"])
    new_lamps = old_lamps | event.lamps
    if new_lamps == old_lamps and event.clip_time_s is None:
        return None
    event = replace(event, withdraws_decision=contradicts_decision(row["decided"], old_lamps, new_lamps))
    with suspend_corrections(store, event.touch):
        return _insert_event(store, bout_id, event.touch, event, idempotency_key)


def _revert_correction(store: Store, row: sqlite3.Row, event_id: int) -> None:
    """Recompute the touch without event `event_id`. Delete later decisions if the restored lamps contradict them."""
    with suspend_corrections(store, row["id"]):
        pass
    if contradicts_decision(row["decided"], decode(row["lamps"]), decode(read_touch_row(store, row["id"])["lamps"])):
        statement = (
            "DELETE FROM acts WHERE bout = ? AND touch = ? AND id > ? AND json_extract(act, '$.type') = 'Decide'"
        )
        store.execute(statement, row["bout"], row["id"], event_id)


def _get_bout_touch(store: Store, bout_id: int, touch_id: int) -> sqlite3.Row:
    row = read_touch_row(store, touch_id)
    if row["bout"] != bout_id:
        raise NotFoundError
    return row


def _insert_event(
    store: Store, bout_id: int, touch_id: int, event: BoutEvent, idempotency_key: str | None
) -> int | None:
    statement = "INSERT INTO acts (bout, touch, act, key) VALUES (?, ?, ?, ?)"
    event_id = store.execute(statement, bout_id, touch_id, to_json(event), idempotency_key).lastrowid
    update_decision(store, bout_id, touch_id)
    return event_id


def update_decision(store: Store, bout_id: int, touch_id: int) -> None:
    """Denormalize the touch's latest decision event into `touches.decided` and `touches.decided_by`."""
    store.execute(
        """UPDATE touches SET (decided, decided_by) = (
            SELECT json_extract(act, '$.decision'), json_extract(act, '$.by') FROM acts WHERE bout = ?1 AND touch = ?2
            AND (json_extract(act, '$.type') = 'Decide' OR json_extract(act, '$.withdraws_decision'))
            ORDER BY id DESC LIMIT 1
        ) WHERE id = ?2""",
        *(bout_id, touch_id),
    )
