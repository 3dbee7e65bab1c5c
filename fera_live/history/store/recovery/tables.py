"""Schema-independent access to tables, for code that copies rows from one database to another."""

import sqlite3
from typing import Any, Literal

Row = dict[str, Any]


def list_tables(database: sqlite3.Connection) -> list[str]:
    statement = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_%' ORDER BY rowid"
    return [name for (name,) in database.execute(statement)]


def get_key_column(database: sqlite3.Connection, table: str) -> str:
    row = database.execute("SELECT name FROM pragma_table_info(?) WHERE pk", [table]).fetchone()
    return row[0] if row else "rowid"


def read_sequences(database: sqlite3.Connection) -> dict[str, int]:
    """Return the highest id that each AUTOINCREMENT table has ever held."""
    return dict(map(tuple, database.execute("SELECT name, seq FROM sqlite_sequence")))


def insert_row(
    database: sqlite3.Connection, table: str, row: Row, on_conflict: Literal["ABORT", "IGNORE", "REPLACE"] = "ABORT"
) -> None:
    columns = ", ".join(row)
    placeholders = ", ".join("?" * len(row))
    database.execute(f"INSERT OR {on_conflict} INTO {table} ({columns}) VALUES ({placeholders})", [*row.values()])
