"""Inserts a missed touch into a bout, and deletes it on undo. `touches.number` gives the order within a bout."""

import secrets
import shutil
import sqlite3
import time

from msgspec.structs import replace

from fera_live.bus.messages import Touch
from fera_live.core.errors import translate_write_errors
from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.events import AddTouchEvent
from fera_live.history.store.database import Store, to_json
from fera_live.history.store.queries import read_touch_row
from fera_live.history.store.records import NotFoundError
from fera_live.history.store.schema import ADDED_ID_PREFIX
from fera_live.history.store.touches import convert_clip_time, decode_touch, encode_touch, refresh_track, update_touch


def insert_touch(store: Store, bout_id: int, event: AddTouchEvent) -> int:
    """Insert a touch with unknown lamps, and return its id. The caller holds the write transaction."""
    neighbour_id = event.neighbour if event.neighbour is not None else find_last_touch_id(store, bout_id)
    neighbour = read_touch_row(store, neighbour_id) if neighbour_id or event.neighbour is not None else None
    if neighbour and neighbour["bout"] != bout_id:
        raise NotFoundError
    if neighbour:
        run = neighbour["run"]
        timestamp = neighbour["at"]
        time_s = neighbour["time_s"]
        number = neighbour["number"] + (event.neighbour is None)
        if event.clip_time_s is not None:
            time_s = convert_clip_time(neighbour, event.clip_time_s)
            number += time_s > decode_touch(neighbour).hit_time_s
    else:
        run = _find_run(store, bout_id)
        timestamp = time.time()
        time_s = 0.0
        number = 1
    # Use the clock of the last preceding touch within a period, since no point counts in a rest or after time.
    clock = store.query_scalar(
        """SELECT clock FROM touches WHERE bout = ? AND number < ? AND json_extract(clock, '$.left_s') > 0
        AND NOT json_extract(clock, '$.resting') ORDER BY number DESC LIMIT 1""",
        *(bout_id, number),
    )
    store.execute("UPDATE touches SET number = number + 1 WHERE bout = ? AND number >= ?", bout_id, number)
    touch_id = store.query_scalar(
        """INSERT INTO touches (bout, number, run, id_in_run, at, clock, time_s, lamps, lamp_s, needs_call)
        VALUES (?, ?, ?, ?, ?, ?, 0, '', '', 1) RETURNING id""",
        *(bout_id, number, run, ADDED_ID_PREFIX + secrets.token_hex(4), timestamp, clock or to_json(BoutClock())),
    )
    touch = Touch.from_hits({"left": ("unknown", time_s), "right": ("unknown", time_s)})
    update_touch(store, touch_id, **encode_touch(replace(touch, untimed=event.clip_time_s is None)))
    if neighbour and event.clip_time_s is not None:
        _copy_replay(store, neighbour, read_touch_row(store, touch_id))
    return touch_id


def delete_added_touch(store: Store, touch_id: int) -> None:
    """Delete the touch with its decisions, corrections and files. Reattach other events to the preceding touch."""
    row = read_touch_row(store, touch_id)
    bout_id, number = row["bout"], row["number"]
    for get_path in (store.get_clip_path, store.get_track_path):
        get_path(row["run"], row["id_in_run"]).unlink(missing_ok=True)
    predecessor_id = (
        store.query_scalar("SELECT id FROM touches WHERE bout = ? AND number = ?", bout_id, number - 1) or 0
    )
    store.execute(
        "DELETE FROM acts WHERE bout = ? AND touch = ? AND json_extract(act, '$.touch') IS NOT NULL", bout_id, touch_id
    )
    store.execute("UPDATE acts SET touch = ? WHERE bout = ? AND touch = ?", predecessor_id, bout_id, touch_id)
    store.execute("DELETE FROM touches WHERE id = ?", touch_id)
    store.execute("UPDATE touches SET number = number - 1 WHERE bout = ? AND number > ?", bout_id, number)


def find_last_touch_id(store: Store, bout_id: int) -> int:
    """Return the id of the bout's last touch, or 0 if it has none."""
    return store.query_scalar("SELECT id FROM touches WHERE bout = ? ORDER BY number DESC LIMIT 1", bout_id) or 0


def _find_run(store: Store, bout_id: int) -> str:
    """Return the run whose current bout is `bout_id`, else the latest with its source. A bout has no run column."""
    return store.query_scalar(
        """SELECT name FROM runs WHERE bout = ?1 OR source = (SELECT source FROM bouts WHERE id = ?1)
        ORDER BY bout IS ?1 DESC, rowid DESC LIMIT 1""",
        bout_id,
    )


def _copy_replay(store: Store, source: sqlite3.Row, target: sqlite3.Row) -> None:
    for get_path in (store.get_clip_path, store.get_track_path):
        source_path, target_path = (get_path(row["run"], row["id_in_run"]) for row in (source, target))
        if source_path.is_file():
            with translate_write_errors(target_path):
                shutil.copy2(source_path, target_path)  # preserves mtime, so that both clips expire together
    update_touch(store, target["id"], clip=source["clip"], moves=source["moves"])
    refresh_track(store, read_touch_row(store, target["id"]))
