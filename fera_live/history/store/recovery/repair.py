"""Restores the referential integrity of a salvaged database by inserting placeholders for lost parent rows."""

from msgspec.structs import replace

from fera_live.bus.messages import Touch
from fera_live.history.bout.events import DecisionEvent
from fera_live.history.store.bouts import update_decision
from fera_live.history.store.database import Store, to_json
from fera_live.history.store.touches import encode_touch, update_touch

PLACEHOLDER_RUN = "recovered"
INSERT_MISSING_RUNS = """INSERT INTO runs (name, source, weapon, models)
    SELECT DISTINCT run, '', coalesce((SELECT weapon FROM runs ORDER BY rowid DESC), 'foil'), '{}'
    FROM touches WHERE run NOT IN (SELECT name FROM runs)"""
INSERT_MISSING_BOUTS = """INSERT INTO bouts (id, source, started, changed, details, clock, words)
    SELECT bout, '', coalesce(min(at), 0), coalesce(max(at), 0), '{}', '{}', ''
    FROM (SELECT bout, at FROM touches UNION ALL SELECT bout, NULL FROM acts)
    WHERE bout NOT IN (SELECT id FROM bouts) GROUP BY bout"""


def repair_references(store: Store, incomplete_tables: set[str]) -> None:
    store.execute(INSERT_MISSING_BOUTS)
    store.execute("UPDATE runs SET bout = NULL WHERE bout NOT IN (SELECT id FROM bouts)")
    _insert_missing_touches(store)
    store.execute(INSERT_MISSING_RUNS)
    if "acts" in incomplete_tables:
        _insert_missing_decisions(store)
    for bout_id, touch_id in store.execute("SELECT bout, id FROM touches").fetchall():
        update_decision(store, bout_id, touch_id)
    # A pending journal may hold lost rows, and importing it again is idempotent.
    for directory in store.pending_directory.iterdir():
        store.execute("UPDATE runs SET filed = 0 WHERE name = ?", directory.name)


def _insert_missing_touches(store: Store) -> None:
    """Insert placeholders with unknown lamps, so that their decisions count in the score but not as training labels."""
    statement = "SELECT DISTINCT bout, touch FROM acts WHERE touch AND touch NOT IN (SELECT id FROM touches) ORDER BY 2"
    for bout_id, touch_id in store.execute(statement).fetchall():
        number = store.query_scalar("SELECT max(number) FROM touches WHERE bout = ? AND id < ?", bout_id, touch_id) or 0
        store.execute(
            """INSERT INTO touches (id, bout, number, run, id_in_run, at, time_s, lamps, lamp_s, clock)
            SELECT ?1, id, ?2, ?3, ?1, started, 0, '', '', '{}' FROM bouts WHERE id = ?4""",
            *(touch_id, number + 1, PLACEHOLDER_RUN, bout_id),
        )
        touch = replace(Touch.from_hits({"left": ("unknown", 0.0), "right": ("unknown", 0.0)}), untimed=True)
        update_touch(store, touch_id, **encode_touch(touch, "foil"))


def _insert_missing_decisions(store: Store) -> None:
    """Recreate lost decision events from `touches.decided`, which duplicates each touch's latest decision."""
    rows = store.execute(
        """SELECT bout, id, decided, decided_by FROM touches WHERE decided NOT NULL AND NOT EXISTS (
        SELECT 1 FROM acts WHERE bout = touches.bout AND touch = touches.id
        AND json_extract(act, '$.type') = 'Decide')"""
    )
    for bout_id, touch_id, decision, decided_by in rows.fetchall():
        event_json = to_json(DecisionEvent(touch_id, decision, decided_by))
        store.execute("INSERT INTO acts (bout, touch, act) VALUES (?, ?, ?)", bout_id, touch_id, event_json)
