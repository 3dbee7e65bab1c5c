"""Read-only queries for bouts, touches and agreement statistics."""

import contextlib
import sqlite3
from bisect import bisect_right
from collections.abc import Iterable
from itertools import islice, pairwise

from msgspec.json import decode
from msgspec.structs import replace

from fera_live.bus.messages import Clip
from fera_live.core.fencing import SIDES, Weapon
from fera_live.core.text import has_search_terms, split_search_terms
from fera_live.history.bout.bout_format import BOUT_FORMATS
from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.events import (
    BoutEvent,
    BoxScoreEvent,
    ChangeEndsEvent,
    CorrectionEvent,
    DecisionEvent,
    Score,
)
from fera_live.history.bout.score_sheet import EventRow, compute_score_sheet
from fera_live.history.store.database import Store
from fera_live.history.store.opinion import ReviewerOpinion
from fera_live.history.store.records import (
    AgreementCounts,
    BoutDetails,
    BoutRecord,
    LastEvent,
    NotFoundError,
    ShadowAgreement,
    SourceVideo,
    Suggestion,
    TouchRecord,
)
from fera_live.history.store.schema import (
    ADDED_ID_PREFIX,
    HAS_REFEREE_DECISION,
    HAS_TRAINEE_CALL,
    HAS_TWO_LAMPS,
    IS_OVERRULED,
)
from fera_live.history.store.touches import get_run_weapon

AWAITS_TRAINEE = "trainee_since IS NOT NULL AND contested AND decided IS NULL AND trainee_call IS NULL"
# A decided touch stays hidden until its bout ends or an hour passes, so the suggestions cannot bias the referee.
IS_SHADOWED = """contested AND (
    SELECT shadow AND (decided IS NULL OR (runs.bout IS touches.bout AND at > strftime('%s') - 3600))
    FROM runs WHERE name = run)"""
# No lamp is lit, although one was detected. A mark never had one.
IS_REMOVED = "lamp_s = '{}' AND coalesce(json_extract(detected, '$.lamp_s'), lamp_s) != lamp_s"
SELECT_TOUCHES = f"""SELECT touches.*, {AWAITS_TRAINEE} AS awaits_trainee, {IS_SHADOWED} AS shadowed,
    ({AWAITS_TRAINEE}) OR ({IS_SHADOWED}) AS hidden, {IS_REMOVED} AS is_removed, {IS_OVERRULED} AS overruled,
    iif(video IS NULL, NULL, time_s * coalesce(json_extract(video, '$.slow_motion'), 1)) AS position_s
    FROM touches JOIN bouts ON bouts.id = bout"""
IS_VISIBLY_OVERRULED = f"{IS_OVERRULED} AND NOT ({IS_SHADOWED})"
# The history lists a bout if it is from a video file, or has a touch or an event.
IS_LISTED = """video NOT NULL OR EXISTS (SELECT 1 FROM touches WHERE bout = bouts.id)
    OR EXISTS (SELECT 1 FROM acts WHERE bout = bouts.id)"""
REPLAY_LEAD_S = 4.0  # playback starts this long before the hit, unless the full clip is requested
MAX_FRAME_GAP_S = 0.5  # a longer gap before the hit marks the clip as partial
PAGE_SIZE = 30
NO_LIMIT = -1


def find_bouts(
    store: Store, query: str = "", overruled_only: bool = False, before_id: int | None = None
) -> list[BoutRecord]:
    """Return up to PAGE_SIZE matching bouts, newest first, without their touches. Empty live bouts are excluded."""
    has_overruled_touch = f"EXISTS (SELECT 1 FROM touches WHERE bout = bouts.id AND {IS_VISIBLY_OVERRULED})"
    terms = split_search_terms(query)
    # SQLite prefilters ASCII rows, which are the majority. Other rows are transliterated and matched in Python.
    may_match = f"length(words) < length(CAST(words AS BLOB)) OR {' AND '.join(['instr(words, ?)'] * len(terms))}"
    statement = f"""SELECT id, words FROM bouts WHERE id < coalesce(?, 1e18) AND ({may_match})
        AND ({has_overruled_touch if overruled_only else IS_LISTED})
        ORDER BY id DESC"""
    with store.read_transaction(), contextlib.closing(store.execute(statement, before_id, *terms)) as rows:
        matches = (bout_id for bout_id, search_text in rows if has_search_terms(search_text, terms))
        return [read_bout(store, bout_id, 0) for bout_id in islice(matches, PAGE_SIZE)]


def read_bout(store: Store, bout_id: int, touch_limit: int = NO_LIMIT) -> BoutRecord:
    """Return the bout with its last `touch_limit` touches, or raise NotFoundError."""
    with store.read_transaction():
        row = _fetch_required_row(store.execute("SELECT * FROM bouts WHERE id = ?", bout_id))
        event_rows = read_event_rows(store, bout_id)
        statement = f"{SELECT_TOUCHES} WHERE bout = ? ORDER BY number DESC LIMIT ?"
        touch_rows = store.execute(statement, bout_id, touch_limit).fetchall()
        touch_count = _count_touches(store, bout_id, f"NOT ({IS_REMOVED})")
        overruled_count = _count_touches(store, bout_id, IS_VISIBLY_OVERRULED)
    details = decode(row["details"], type=BoutDetails)
    clock = decode(row["clock"], type=BoutClock)
    bout_format = BOUT_FORMATS[details.kind]
    sheet, scored_rows = compute_score_sheet(event_rows.values(), bout_format, clock)
    return BoutRecord(
        id=bout_id,
        source=row["source"],
        started=row["started"],
        details=details,
        format=bout_format,
        clock=clock,
        sheet=sheet,
        last_event=_find_undoable_event(event_rows),
        touches=_build_touch_records(store, reversed(touch_rows), event_rows, scored_rows),
        touch_count=touch_count,
        overruled_count=overruled_count,
        video=decode(row["video"] or "null", type=SourceVideo | None),
    )


def has_bout(connection: sqlite3.Connection, bout_id: int | None) -> bool:
    return connection.execute("SELECT 1 FROM bouts WHERE id = ?", [bout_id]).fetchone() is not None


def _count_touches(store: Store, bout_id: int, condition: str) -> int:
    return store.query_scalar(f"SELECT count() FROM touches WHERE bout = ? AND {condition}", bout_id)


def _find_undoable_event(event_rows: dict[int, EventRow]) -> LastEvent | None:
    """Return the latest referee event since the last change of ends."""
    for event_id, (_, event, _) in reversed(event_rows.items()):
        if isinstance(event, ChangeEndsEvent):
            break
        if not isinstance(event, BoxScoreEvent):
            return LastEvent(event_id, event)
    return None


def _build_touch_records(
    store: Store,
    touch_rows: Iterable[sqlite3.Row],
    event_rows: dict[int, EventRow],
    scored_rows: list[tuple[EventRow, Score]],
) -> list[TouchRecord]:
    """Join each touch with the score after it, its latest correction, and the later changes of ends."""
    end_changes = [number for number, event, _ in event_rows.values() if isinstance(event, ChangeEndsEvent)]
    sort_keys = [(number, not isinstance(event, DecisionEvent)) for (number, event, _), _ in scored_rows]
    scores = [dict.fromkeys(SIDES, 0), *(score for _, score in scored_rows)]
    box_scores = _find_box_scores(scored_rows)
    correction_ids = {
        event.touch: event_id for event_id, (_, event, _) in event_rows.items() if isinstance(event, CorrectionEvent)
    }
    return [
        _build_touch_record(
            store,
            row,
            box_scores.get(row["number"]) or scores[bisect_right(sort_keys, (row["number"], False))],
            correction_ids.get(row["id"]),
            is_swapped=sum(number >= row["number"] for number in end_changes) % 2 == 1,
        )
        for row in touch_rows
    ]


def _find_box_scores(scored_rows: list[tuple[EventRow, Score]]) -> dict[int, Score]:
    """Map each touch number to the box's last score after that touch and before any following change of ends."""
    scores = {}
    changed_after = None
    for (touch_number, event, _), score in scored_rows:
        if isinstance(event, ChangeEndsEvent):
            changed_after = touch_number
        elif isinstance(event, BoxScoreEvent) and touch_number != changed_after:
            scores[touch_number] = score
    return scores


def read_previous_bout_score(store: Store, bout_id: int) -> Score | None:
    """Return the score of the preceding bout with the same source, or None if there is none."""
    same_piste = "source = (SELECT source FROM bouts WHERE id = ?1)"
    previous_id = store.query_scalar(f"SELECT max(id) FROM bouts WHERE id < ?1 AND {same_piste}", bout_id)
    return read_bout(store, previous_id, 0).sheet.score if previous_id else None


def read_event_rows(store: Store, bout_id: int) -> dict[int, EventRow]:
    """Return the bout's event log by event id, in insertion order."""
    rows = store.execute(
        """SELECT acts.id, coalesce(number, 0), act, clock FROM acts LEFT JOIN touches ON touches.id = touch
        WHERE acts.bout = ? ORDER BY acts.id""",
        bout_id,
    )
    return {
        event_id: EventRow(touch_number, decode(event_json, type=BoutEvent), decode(clock or "{}", type=BoutClock))
        for event_id, touch_number, event_json, clock in rows
    }


def read_touch_row(store: Store, touch_id: int) -> sqlite3.Row:
    """Return the touch's row with the derived columns of SELECT_TOUCHES, or raise NotFoundError."""
    return _fetch_required_row(store.execute(f"{SELECT_TOUCHES} WHERE touches.id = ?", touch_id))


def find_last_hidden_hit(store: Store, run: str, start_s: float, end_s: float) -> float | None:
    """Return the latest hit time in [`start_s`, `end_s`] of a touch of `run` whose suggestion is hidden."""
    statement = f"""SELECT max(time_s + delay_s) FROM ({SELECT_TOUCHES})
        WHERE hidden AND run = ? AND time_s + delay_s BETWEEN ? AND ?"""
    return store.query_scalar(statement, run, start_s, end_s)


def is_hiding_suggestions(store: Store, bout_id: int, run: str) -> bool:
    """Return whether the bout is in trainee mode or the run is in shadow mode."""
    statement = "SELECT trainee_since NOT NULL OR shadow FROM bouts, runs WHERE bouts.id = ? AND runs.name = ?"
    return bool(store.query_scalar(statement, bout_id, run))


def read_model_versions(store: Store, run: str) -> dict[str, str]:
    return decode(store.query_scalar("SELECT models FROM runs WHERE name = ?", run))


def has_pending_calls(store: Store) -> bool:
    return bool(store.query_scalar("SELECT EXISTS (SELECT 1 FROM touches WHERE needs_call)"))


def compute_agreement(store: Store, bout: BoutRecord, run: str) -> AgreementCounts:
    """Count the suggestions that matched the decision, over touches with two known lamps.

    In trainee mode, compare with the trainee's calls in all bouts since the mode was enabled. Otherwise compare with
    the referees' decisions in all non-shadow runs that have the weapon of `run`.
    """
    if bout.details.trainee:
        statement = f"""SELECT total(suggested = trainee_call), count() FROM touches WHERE {HAS_TRAINEE_CALL}
            AND bout IN (SELECT id FROM bouts WHERE trainee_since = (SELECT trainee_since FROM bouts WHERE id = ?))"""
        counts = store.execute(statement, bout.id)
    else:
        statement = f"""SELECT total(suggested = decided), count() FROM touches WHERE {HAS_REFEREE_DECISION} AND run IN
            (SELECT name FROM runs WHERE NOT shadow AND weapon = (SELECT weapon FROM runs WHERE name = ?))"""
        counts = store.execute(statement, run)
    return AgreementCounts(*map(int, counts.fetchone()))


def compute_shadow_agreement(store: Store, weapon: Weapon, include_hidden: bool = True) -> ShadowAgreement:
    """Count the suggestions that matched the decision, over all shadow-mode runs with `weapon`."""
    counts = store.execute(
        f"""SELECT total(suggested = decided), count(suggested), count() FROM touches
        WHERE {HAS_TWO_LAMPS} AND trainee_call IS NULL AND decided != 'annulled'
        AND run IN (SELECT name FROM runs WHERE shadow AND weapon = ?) AND (? OR NOT ({IS_SHADOWED}))""",
        *(weapon, include_hidden),
    )
    return ShadowAgreement(*map(int, counts.fetchone()))


def read_blind_touch(store: Store, touch_id: int) -> TouchRecord:
    """Return the touch without its suggestion and opinion, which could bias a labeller."""
    record = _build_touch_record(store, read_touch_row(store, touch_id), {})
    return replace(record, hidden=True, suggestion=None, opinion=None)


def _fetch_required_row(cursor: sqlite3.Cursor) -> sqlite3.Row:
    row = cursor.fetchone()
    if row is None:
        raise NotFoundError
    return row


def _build_touch_record(
    store: Store, row: sqlite3.Row, score: Score, last_correction: int | None = None, is_swapped: bool = False
) -> TouchRecord:
    clip = row["clip"] and decode(row["clip"], type=Clip)
    clip_path = store.get_clip_path(row["run"], row["id_in_run"])
    hit_time_s = row["time_s"] + row["delay_s"]
    return TouchRecord(
        **{name: row[name] for name in ("id", "number", "run", "time_s", "decided", "decided_by", "trainee_call")},
        timestamp=row["at"],
        weapon=get_run_weapon(store, row["run"]),
        hit_time_s=None if row["hindrance"] == "untimed" else hit_time_s,
        position_s=row["position_s"],
        contested=bool(row["contested"]),
        hidden=bool(row["hidden"]),
        shadowed=bool(row["shadowed"]),
        overruled=bool(row["overruled"]) and not row["hidden"],
        clock=decode(row["clock"], type=BoutClock),
        lamps=decode(row["lamps"]),
        suggestion=decode(row["call"], type=Suggestion) if row["call"] and not row["hidden"] else None,
        opinion=decode(row["opinion"], type=ReviewerOpinion) if row["opinion"] and not row["hidden"] else None,
        clip=clip_path.name if clip and clip_path.exists() else None,
        replay_start_s=_get_replay_start(clip, hit_time_s) if clip else 0.0,
        score=score,
        is_added=row["id_in_run"].startswith(ADDED_ID_PREFIX),
        is_removed=bool(row["is_removed"]),
        needs_call=bool(row["needs_call"]),
        last_correction=last_correction,
        is_swapped=is_swapped,
        is_clip_partial=bool(clip) and _has_gap(clip, hit_time_s),
    )


def _get_replay_start(clip: Clip, hit_time_s: float) -> float:
    """Return the clip time that is REPLAY_LEAD_S before the hit, clamped to the clip."""
    return round(max(0, min(hit_time_s, clip.frames_s[-1]) - REPLAY_LEAD_S - clip.frames_s[0]), 3)


def _has_gap(clip: Clip, hit_time_s: float) -> bool:
    """Return whether the REPLAY_LEAD_S before the hit contain a frame gap longer than MAX_FRAME_GAP_S."""
    start_s = max(0, hit_time_s - REPLAY_LEAD_S)
    times_s = [start_s, *(t for t in clip.frames_s if start_s < t < hit_time_s), hit_time_s]
    return any(after - before > MAX_FRAME_GAP_S for before, after in pairwise(times_s))
