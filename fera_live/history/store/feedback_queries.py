"""The queries by which `learn` reads the referees' decisions and labels."""

import sqlite3
from typing import NamedTuple

from msgspec.json import decode

from fera_live.analysis.referee.scoring import drop_fault_lamps
from fera_live.history.store.database import Store
from fera_live.history.store.records import BoutDetails
from fera_live.history.store.schema import HAS_TWO_LAMPS


class BoutHeading(NamedTuple):
    """The values by which the History page lists a bout."""

    started: float  # Unix time
    details: BoutDetails
    source: str


def read_contested_rows(store: Store) -> list[sqlite3.Row]:
    """Return every touch whose point depends on the priority, with its run's `weapon`, ordered by bout and number."""
    rows = store.execute(
        f"""SELECT id, touches.bout, number, run, id_in_run, time_s, delay_s, hindrance, lamps, lamp_s, contacts_s,
        clip, decided, label, trainee_call, weapon, {HAS_TWO_LAMPS} AS has_known_lamps
        FROM touches JOIN runs ON name = run WHERE contested ORDER BY touches.bout, number"""
    ).fetchall()
    # Schema 3 set `contested` by the foil table, so it is also true for a sabre touch with one hit and a fault lamp.
    return [row for row in rows if not _has_fault_lamp(row)]


def read_bout_heading(store: Store, bout_id: int) -> BoutHeading | None:
    """Return None if the bout has been deleted."""
    row = store.execute("SELECT started, details, source FROM bouts WHERE id = ?", bout_id).fetchone()
    return BoutHeading(row["started"], decode(row["details"], type=BoutDetails), row["source"]) if row else None


def _has_fault_lamp(row: sqlite3.Row) -> bool:
    lamps = decode(row["lamps"])
    return drop_fault_lamps(lamps, row["weapon"]) != lamps
