"""The queries with which a live run or a batch follows its own touches in the store."""

from msgspec.json import decode

from fera_live.bus.messages import Call
from fera_live.history.store.database import Store


def get_last_event_id(store: Store) -> int:
    return store.query_scalar("SELECT coalesce(max(id), 0) FROM acts")


def list_corrections(store: Store, run: str, after_event_id: int) -> list[tuple[int, int]]:
    """Return (event id, touch id) for each later event that corrected or added a touch of `run`, oldest first."""
    statement = """SELECT acts.id, touch FROM acts CROSS JOIN touches ON touches.id = touch
        WHERE acts.id > ? AND run = ? AND json_extract(act, '$.type') IN ('Correct', 'AddTouch') ORDER BY acts.id"""
    return store.execute(statement, after_event_id, run).fetchall()


def read_call(store: Store, touch_id: int) -> Call | None:
    call_json = store.query_scalar("SELECT call FROM touches WHERE id = ?", touch_id)
    return decode(call_json, type=Call) if call_json else None


def is_trainee_mode(store: Store, run: str) -> bool:
    return bool(
        store.query_scalar("SELECT trainee_since NOT NULL FROM runs JOIN bouts ON id = bout WHERE name = ?", run)
    )


def has_touch(store: Store, bout_id: int | None, id_in_run: str) -> bool:
    return bool(store.query_scalar("SELECT 1 FROM touches WHERE bout = ? AND id_in_run = ?", bout_id, id_in_run))
