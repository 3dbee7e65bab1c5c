"""The queries by which the background workers poll `touches`: calls to recompute, and calls to review."""

import sqlite3

from fera_live.core.fencing import Weapon
from fera_live.history.store.database import Store, to_json
from fera_live.history.store.opinion import ReviewerOpinion, Saliency

MAX_REVIEW_CANDIDATES = 30  # only this many of the latest touches are considered for review
_PENDING_CALLS = "SELECT touches.*, weapon FROM touches JOIN runs ON name = run WHERE needs_call"


def read_next_pending_call(store: Store) -> sqlite3.Row | None:
    """Return the row of any touch whose call must be recomputed, with its run's `weapon`."""
    return store.execute(f"{_PENDING_CALLS} LIMIT 1").fetchone()


def read_pending_call(store: Store, touch_id: int) -> sqlite3.Row | None:
    """Return the row of `touch_id` if its call must still be recomputed."""
    return store.execute(f"{_PENDING_CALLS} AND id = ?", touch_id).fetchone()


def read_pending_reviews(store: Store, weapon: Weapon) -> list[sqlite3.Row]:
    """Return the recent touches that have a clip, an abstained or flagged call and no opinion, newest first."""
    statement = """SELECT id, bout, run, id_in_run, time_s, delay_s, clip FROM touches
        WHERE id > (SELECT max(id) FROM touches) - ? AND contested AND opinion IS NULL AND clip IS NOT NULL
        AND hindrance IS NULL AND (json_extract(call, '$.priority') = 'unknown' OR json_extract(call, '$.review'))
        AND (SELECT weapon FROM runs WHERE name = run) = ? ORDER BY id DESC"""
    return store.execute(statement, MAX_REVIEW_CANDIDATES, weapon).fetchall()


def save_review(store: Store, row: sqlite3.Row, opinion: ReviewerOpinion, saliency: Saliency) -> None:
    """Store the review of a row from `read_pending_reviews`, unless the touch's hit time has changed since."""
    statement = "UPDATE touches SET opinion = ?, look = ? WHERE (id, time_s, delay_s) = (?, ?, ?)"
    store.execute(statement, to_json(opinion), to_json(saliency), row["id"], row["time_s"], row["delay_s"])
