"""Converts between `touches` rows and bus messages, and keeps each touch's track file consistent with its row."""

import logging
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from msgspec.json import decode
from msgspec.structs import replace

from fera_live.analysis.referee.scoring import drop_fault_lamps, is_decided_by_priority
from fera_live.bus.messages import Call, Clip, Poses, Touch
from fera_live.core.errors import InputError, ReportedError
from fera_live.core.fencing import Weapon
from fera_live.formats.track import read_track, write_track
from fera_live.history.store.database import Store, to_json

log = logging.getLogger(__name__)


def get_run_weapon(store: Store, run: str) -> Weapon:
    return store.query_scalar("SELECT weapon FROM runs WHERE name = ?", run)


def encode_touch(touch: Touch, weapon: Weapon = "foil") -> dict[str, object]:
    return {
        **{name: to_json(getattr(touch, name)) for name in ("lamps", "lamp_s", "contacts_s")},
        "time_s": touch.time_s,
        "delay_s": touch.delay_s,
        "hindrance": "untimed" if touch.untimed else "doubtful_tone" if touch.is_doubtful else None,
        "contested": is_decided_by_priority(drop_fault_lamps(touch.lamps, weapon)),
    }


def decode_touch(row: sqlite3.Row) -> Touch:
    """A mark or a removed touch has an empty `lamp_s`."""
    return Touch(
        row["id_in_run"],
        row["time_s"],
        decode(row["lamps"]),
        decode(row["lamp_s"]),
        decode(row["contacts_s"] or "null", type=tuple[float, ...] | None),
        untimed=row["hindrance"] == "untimed",
        delay_s=row["delay_s"],
        is_doubtful=row["hindrance"] == "doubtful_tone",
    )


def encode_call(call: Call | None) -> dict[str, object]:
    return {"call": call and to_json(call), "suggested": call.point if call and call.point != "unknown" else None}


def update_touch(store: Store, touch_id: int, **columns: object) -> None:
    assignments = ", ".join(f"{name} = ?" for name in columns)
    store.execute(f"UPDATE touches SET {assignments} WHERE id = ?", *columns.values(), touch_id)


def get_clip_start(row: sqlite3.Row) -> float:
    """Return the run time of the clip's first frame, which is time 0 in the clip and in the track."""
    return decode(row["clip"], type=Clip).frames_s[0] if row["clip"] else 0.0


def convert_clip_time(row: sqlite3.Row, clip_time_s: float) -> float:
    """Return the run time at `clip_time_s`, or raise InputError if the row's clip does not reach it."""
    if not row["clip"]:
        raise InputError(f"touch {row['number']} has no replay to take a time from")
    start_s, *_, end_s = decode(row["clip"], type=Clip).frames_s * 2
    if start_s + clip_time_s > end_s + 1e-3:
        raise InputError(f"clip_time_s is {clip_time_s:g}, but the replay ends at {end_s - start_s:.3f} s")
    return start_s + clip_time_s


def read_poses(track: Path, start_s: float) -> list[Poses]:
    """Return the poses of the stored `track`, shifted by `start_s` to run time."""
    return [replace(poses, t=poses.t + start_s) for poses in read_track(track)[0]]


def save_track(store: Store, row: sqlite3.Row, poses: Iterable[Poses], start_s: float) -> None:
    """Write the track file, or log the error. Lamp times are aligned to the video, so `analyze` finds the same hit."""
    touch = decode_touch(row).align_to_video()
    path = store.get_track_path(row["run"], row["id_in_run"])
    try:
        write_track(path, poses, touch if touch.lamp_s else None, start_s)
    except ReportedError as error:
        log.warning("%s", error)


def refresh_track(store: Store, row: sqlite3.Row) -> None:
    """Rewrite the touch in the row's track file, if there is one."""
    path = store.get_track_path(row["run"], row["id_in_run"])
    if not path.is_file():
        return
    start_s = get_clip_start(row)
    try:
        poses = read_poses(path, start_s)
    except InputError as error:
        log.warning("%s", error)
    else:
        save_track(store, row, poses, start_s)
