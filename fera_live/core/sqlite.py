"""Reserves disk space for a SQLite database."""

import sqlite3

RESERVED_BYTES = 8 * 10**6  # about 800 touches


def preallocate_database(database: sqlite3.Connection) -> None:
    """Add `RESERVED_BYTES` of free pages to the database and its WAL, so that writes succeed after the disk fills."""
    database.executescript(
        f"""PRAGMA secure_delete = ON;  -- otherwise pages that are freed in the same transaction are never written
        BEGIN IMMEDIATE; CREATE TABLE room AS SELECT zeroblob({RESERVED_BYTES}); DROP TABLE room; COMMIT;
        PRAGMA wal_checkpoint"""
    )
