"""Read-only integrity check of a history database or backup."""

import contextlib
import sqlite3
from pathlib import Path

# Errors caused by the environment. Any other SQLite error indicates corruption.
ACCESS_ERRORS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}


def _open_read_only_connection(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def find_damage(path: Path) -> str | None:
    """Return a description of the file's corruption, or None. Raise sqlite3.Error if it cannot be accessed."""
    size_bytes = path.stat().st_size
    if not size_bytes:
        return "it is empty"  # opening an empty database would delete its write-ahead log
    try:
        with contextlib.closing(_open_read_only_connection(path)) as database:
            if size_bytes % database.execute("PRAGMA page_size").fetchone()[0]:
                return "its last page is truncated"
            result = database.execute("PRAGMA integrity_check(1)").fetchone()[0]
            return _find_zeroed_text(database) if result == "ok" else result.splitlines()[-1]
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in ACCESS_ERRORS:
            raise
        return str(error)


def _find_zeroed_text(database: sqlite3.Connection) -> str | None:
    """Detect a zeroed last overflow page, which `integrity_check` misses. Only `touches` rows overflow a page."""
    columns = database.execute("SELECT name FROM pragma_table_info('touches') WHERE type = 'TEXT'").fetchall()
    if not columns:  # the schema has not been created yet
        return None
    has_null_byte = " OR ".join(f"instr(CAST({name} AS BLOB), x'00')" for (name,) in columns)
    row = database.execute(f"SELECT id FROM touches WHERE {has_null_byte}").fetchone()
    return row and f"touch {row[0]} has zeroed bytes"
