"""Applies the referee's corrections to a touch.

A `touches` row always holds the corrected values, so readers need not handle corrections. While the touch has
correction events, its `detected` column holds the original values: undo restores them, and late revisions update them.
"""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence

from msgspec.json import decode
from msgspec.structs import replace

from fera_live.analysis.referee.scoring import award_point
from fera_live.bus.messages import Touch
from fera_live.core.fencing import PRIORITIES, SIDES, Lamp, Side
from fera_live.history.bout.events import CorrectionEvent, Decision
from fera_live.history.store.database import Store, to_json
from fera_live.history.store.queries import read_touch_row
from fera_live.history.store.touches import (
    convert_clip_time,
    decode_touch,
    encode_touch,
    get_run_weapon,
    refresh_track,
    update_touch,
)

CALL_COLUMNS = ("call", "suggested")
OPINION_COLUMNS = ("opinion", "look")


@contextlib.contextmanager
def suspend_corrections(store: Store, touch_id: int) -> Iterator[None]:
    """Restore the row's detected values for the duration of the block, then reapply its current correction events."""
    with store.write_transaction():
        previous = read_touch_row(store, touch_id)
        if previous["detected"]:
            update_touch(store, touch_id, **decode(previous["detected"]), detected=None)
        yield
        if corrections := _read_corrections(store, previous):
            _apply_corrections(store, corrections, read_touch_row(store, touch_id), previous)
        current = read_touch_row(store, touch_id)
        if decode_touch(current) != decode_touch(previous):
            refresh_track(store, current)


def contradicts_decision(decision: Decision | None, old_lamps: dict[Side, Lamp], new_lamps: dict[Side, Lamp]) -> bool:
    """Return whether `new_lamps` exclude a `decision` that `old_lamps` allowed, or remove the touch.

    A decision that `old_lamps` did not imply, such as a point for covering the target, is never contradicted.
    """
    if decision is None or set(new_lamps.values()) == {"none"}:
        return decision is not None
    return decision in _find_possible_points(old_lamps) - _find_possible_points(new_lamps)


def _find_possible_points(lamps: dict[Side, Lamp]) -> set[str]:
    """Return every point outcome over all priorities and all states of any unknown lamp."""
    states: tuple[Lamp, ...] = ("on", "off_target", "none")
    for side in SIDES:
        if lamps[side] == "unknown":
            return set().union(*(_find_possible_points(lamps | {side: state}) for state in states))
    return {award_point(lamps, priority) for priority in PRIORITIES}


def _read_corrections(store: Store, row: sqlite3.Row) -> list[CorrectionEvent]:
    statement = (
        "SELECT act FROM acts WHERE bout = ? AND touch = ? AND json_extract(act, '$.type') = 'Correct' ORDER BY id"
    )
    rows = store.execute(statement, row["bout"], row["id"])
    return [decode(event_json, type=CorrectionEvent) for (event_json,) in rows]


def _apply_corrections(
    store: Store, corrections: Sequence[CorrectionEvent], detected: sqlite3.Row, previous: sqlite3.Row
) -> None:
    touch = _correct_touch(detected, corrections)
    # Reuse a call or opinion only if its inputs are unchanged. A new clip adds a track, which is an input of the call.
    same_time_rows = [row for row in (detected, previous) if _get_timing(decode_touch(row)) == _get_timing(touch)]
    same_input_rows = [
        row for row in same_time_rows if decode(row["lamps"]) == touch.lamps and row["clip"] == detected["clip"]
    ]
    columns = encode_touch(touch, get_run_weapon(store, detected["run"])) | _copy_result(same_input_rows, CALL_COLUMNS)
    columns |= _copy_result(same_time_rows if columns["contested"] else [], OPINION_COLUMNS)
    columns["needs_call"] = bool(touch.lamp_s) and columns["call"] is None
    update_touch(store, detected["id"], **columns, detected=to_json({name: detected[name] for name in columns}))


def _correct_touch(detected: sqlite3.Row, corrections: Sequence[CorrectionEvent]) -> Touch:
    touch = decode_touch(detected)
    is_mark = not touch.lamp_s
    lamps = touch.lamps.copy()
    # A mark's time is that of the replay request, which follows any hit by some seconds.
    touch = replace(touch, untimed=touch.untimed or is_mark)
    for correction in corrections:
        lamps.update(correction.lamps.items())
        if correction.clip_time_s is not None:
            hit_time_s = convert_clip_time(detected, correction.clip_time_s)
            time_s = hit_time_s if is_mark else touch.time_s
            touch = replace(touch, time_s=time_s, delay_s=hit_time_s - time_s, untimed=False, is_doubtful=False)
    lamp_s = {side: touch.lamp_s.get(side, touch.time_s) for side in SIDES if lamps[side] != "none"}
    return replace(touch, lamps=lamps, lamp_s=lamp_s)


def _get_timing(touch: Touch) -> tuple[float, bool, bool]:
    return round(touch.hit_time_s, 3), touch.untimed, touch.is_doubtful


def _copy_result(rows: Sequence[sqlite3.Row], columns: Sequence[str]) -> dict[str, object]:
    """Return `columns` from the first of `rows` whose `columns[0]` is set, or None for each if there is none."""
    source = next((row for row in rows if row[columns[0]]), None)
    return {name: source[name] if source else None for name in columns}
