"""A temporary database that receives a run's writes while `history.sqlite` is unwritable, and is merged back later.

It has the main schema and a copy of the run's bout, so every query works on it unchanged. It also stores the copied
rows as the base of a three-way merge, which writes only the changed cells and preserves other processes' writes.
"""

import secrets
import sqlite3
from collections.abc import Mapping
from typing import Any

from msgspec.msgpack import decode, encode

from fera_live.history.store.queries import has_bout
from fera_live.history.store.recovery.tables import Row, get_key_column, insert_row, list_tables, read_sequences

Tables = dict[str, dict[Any, Row]]  # by table name, then by primary key

# Each spool allocates row ids from a random offset in this range, so that the ids held by tablets stay valid after
# the merge, whatever other runs and their spools have inserted.
ID_OFFSETS = range(10**6, 10**10)
# The run's bout, and the preceding one, whose score a scoring box may still show.
COPIED_BOUTS = """SELECT id FROM bouts, (SELECT bout, source AS run_source FROM runs WHERE name = :run)
    WHERE id = bout OR (id < coalesce(bout, 1e18) AND source = run_source) ORDER BY id DESC LIMIT 2"""
CONDITIONS = {
    "bouts": f"id IN ({COPIED_BOUTS})",
    "runs": f"name = :run OR name IN (SELECT run FROM touches WHERE bout IN ({COPIED_BOUTS}))",
}


def is_filled(spool: sqlite3.Connection) -> bool:
    return "baseline" in list_tables(spool)


def fill_spool(spool: sqlite3.Connection, history: sqlite3.Connection, run: str) -> None:
    """Copy the schema and the bout of `run` into the empty `spool`. It only reads `history`."""
    history.execute("BEGIN")
    with history:
        schema = history.execute("SELECT sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite_%' ORDER BY rowid")
        statements = [sql for (sql,) in schema]
        sequences = read_sequences(history)
        baseline: Tables = {}
        for table in list_tables(history):
            has_bout_column = history.execute(
                "SELECT 1 FROM pragma_table_info(?) WHERE name = 'bout'", [table]
            ).fetchone()
            condition = CONDITIONS.get(table, f"bout IN ({COPIED_BOUTS})" if has_bout_column else "false")
            baseline[table] = _read_rows(history, table, condition, {"run": run})
    spool.execute("BEGIN")
    with spool:
        spool.execute("PRAGMA defer_foreign_keys = ON")
        for statement in statements:
            spool.execute(statement)
        for table, rows in baseline.items():
            first_id = sequences.get(table, 0) + secrets.choice(ID_OFFSETS)
            spool.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, first_id))
            for row in rows.values():
                if table == "runs" and row["bout"] not in baseline["bouts"]:
                    row["bout"] = None
                insert_row(spool, table, row)
        spool.execute(f"PRAGMA user_version = {history.execute('PRAGMA user_version').fetchone()[0]}")
        spool.execute("CREATE TABLE baseline AS SELECT ? AS tables", [encode(baseline)])


def merge_spool(spool: sqlite3.Connection, history: sqlite3.Connection) -> None:
    """Apply the spool's changes to `history` in one transaction. It is idempotent, so a crash permits a retry."""
    history.execute("BEGIN IMMEDIATE")
    with history:
        history.execute("PRAGMA defer_foreign_keys = ON")
        baseline: Tables = decode(spool.execute("SELECT tables FROM baseline").fetchone()[0])
        sequences = read_sequences(history)
        for table in sorted(baseline, key=lambda table: table != "bouts"):
            old_rows = baseline[table]
            new_rows = _read_rows(spool, table)
            key_column = get_key_column(spool, table)
            for key in old_rows.keys() - new_rows.keys():
                history.execute(f"DELETE FROM {table} WHERE {key_column} = ?", [key])
            for key, row in new_rows.items():
                if table != "runs" and row.get("bout") and not has_bout(history, row["bout"]):
                    continue  # another process has deleted the bout
                # A copied row's id exceeds the sequence only if `history` has since been restored from a backup.
                if key not in old_rows or (key_column == "id" and key > sequences.get(table, 0)):
                    insert_row(history, table, row, "IGNORE")
                elif changes := {name: value for name, value in row.items() if value != old_rows[key][name]}:
                    assignments = ", ".join(f"{name} = ?" for name in changes)
                    statement = f"UPDATE {table} SET {assignments} WHERE {key_column} = ?"
                    history.execute(statement, [*changes.values(), key])


def _read_rows(
    database: sqlite3.Connection, table: str, condition: str = "true", parameters: Mapping[str, object] | None = None
) -> dict[Any, Row]:
    statement = f"SELECT {get_key_column(database, table)} AS row_key, * FROM {table} WHERE {condition}"
    rows = map(dict, database.execute(statement, parameters or {}))
    return {row.pop("row_key"): row for row in rows}
