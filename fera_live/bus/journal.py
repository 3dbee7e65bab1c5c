"""The write-ahead journal of durable messages: a SQLite table that gives them one order across all processes."""

import sqlite3
from pathlib import Path

from fera_live.bus import topics
from fera_live.bus.messages import DurableMessage
from fera_live.core.sqlite import preallocate_database

SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA user_version = {topics.VERSION};
CREATE TABLE IF NOT EXISTS messages (
    number INTEGER PRIMARY KEY, topic BLOB NOT NULL, key TEXT NOT NULL, body BLOB NOT NULL, UNIQUE (topic, key)
);
"""


class Journal:
    def __init__(self, path: Path) -> None:
        is_new = not path.exists()
        self._database = sqlite3.connect(path, isolation_level=None)
        self._database.execute("PRAGMA synchronous = OFF")  # it must survive a process crash, not a power failure
        if is_new:
            self._database.executescript(SCHEMA)
            preallocate_database(self._database)
        self._cursor = 0  # the number of the last row read

    def append_message(self, message: DurableMessage) -> None:
        """Commit `message`. Its topic and key are the idempotency key, so a duplicate is ignored."""
        topic, body = topics.encode_message(message)
        statement = "INSERT OR IGNORE INTO messages (topic, key, body) VALUES (?, ?, ?)"
        self._database.execute(statement, (topic, message.key, body))

    def read_new_messages(self) -> list[DurableMessage]:
        """Return the messages that any process has appended since the previous call. The first call returns all."""
        statement = "SELECT number, topic, body FROM messages WHERE number > ? ORDER BY number"
        rows = self._database.execute(statement, (self._cursor,)).fetchall()
        self._cursor = rows[-1][0] if rows else self._cursor
        decoded = (topics.decode_message(topic, body) for _, topic, body in rows)
        return [message for message in decoded if isinstance(message, DurableMessage)]

    def close(self) -> None:
        self._database.close()
