"""Copies every readable row of a corrupt database over a backup, or into an empty database."""

import contextlib
import sqlite3
from collections.abc import Iterator
from typing import Literal

from fera_live.history.store.recovery.tables import Row, insert_row, list_tables

MAX_ROWID = 2**62
LINEAR_PROBE_COUNT = 1000  # more rowids than a page holds; after this many failures the step doubles


def salvage_rows(damaged: sqlite3.Connection, target: sqlite3.Connection) -> set[str]:
    """Return the tables that could not be read in full. The caller has turned off `target`'s foreign keys."""
    return {table for table in list_tables(target) if not _salvage_table(damaged, target, table)}


def _salvage_table(damaged: sqlite3.Connection, target: sqlite3.Connection, table: str) -> bool:
    """Return whether every row was read in full."""
    columns = [name for (name,) in target.execute("SELECT name FROM pragma_table_info(?)", [table])]
    rowids = set(_scan_rowids(damaged, table, 1))
    is_complete = None not in rowids
    if not is_complete:
        rowids.update(_scan_rowids(damaged, table, -1))
    # Delete the rows that were deleted after the backup. A failed lookup is inconclusive, so that row is kept.
    for (rowid,) in target.execute(f"SELECT rowid FROM {table}").fetchall():
        with contextlib.suppress(sqlite3.Error):
            if rowid not in rowids and not damaged.execute(f"SELECT 1 FROM {table} WHERE rowid = {rowid}").fetchone():
                target.execute(f"DELETE FROM {table} WHERE rowid = {rowid}")
    for rowid in sorted(filter(None, rowids)):
        cells = _read_cells(damaged, table, rowid, columns)
        is_complete &= len(cells) == len(columns)
        backup_row = dict(target.execute(f"SELECT * FROM {table} WHERE rowid = {rowid}").fetchone() or {})
        key = {"id" if "id" in columns else "rowid": rowid}
        try:
            insert_row(target, table, backup_row | cells | key, "REPLACE")
        except sqlite3.IntegrityError:  # a required cell is unreadable
            is_complete = False
    return is_complete


def _scan_rowids(damaged: sqlite3.Connection, table: str, direction: Literal[1, -1]) -> Iterator[int | None]:
    """Yield each readable rowid, and None for each failed read, after which it probes past the damaged page."""
    comparison, order = (">", "ASC") if direction > 0 else ("<", "DESC")
    rowid = 0 if direction > 0 else MAX_ROWID
    statement = f"SELECT rowid FROM {table} NOT INDEXED WHERE rowid {comparison} ? ORDER BY rowid {order} LIMIT 1"
    failure_count = 0
    while 0 <= rowid <= MAX_ROWID:
        try:
            row = damaged.execute(statement, [rowid]).fetchone()
            if not row:
                return
            if (row[0] - rowid) * direction <= 0:
                raise sqlite3.DatabaseError("rowids are out of order")
        except sqlite3.Error:
            failure_count += 1
            rowid += direction * 2 ** max(0, failure_count - LINEAR_PROBE_COUNT)
            yield None
        else:
            rowid = row[0]
            failure_count = 0
            yield rowid


def _read_cells(damaged: sqlite3.Connection, table: str, rowid: int, columns: list[str]) -> Row:
    """Read each column separately, since a corrupt overflow page affects only the row's last columns."""
    cells = {}
    for column in columns:
        with contextlib.suppress(sqlite3.Error):
            row = damaged.execute(f"SELECT {column} FROM {table} WHERE rowid = ?", [rowid]).fetchone()
            if not row or (isinstance(row[0], str) and "\0" in row[0]):
                break
            cells[column] = row[0]
    return cells
