"""Removes camera passwords from a schema 3 store, whose stream source names were derived from the whole URL."""

import re
import sqlite3

from fera_live.core.text import normalize_token

# A slug of the URL's last 50 characters, then a 4-digit checksum. The slug of a long URL has no scheme.
STREAM_SOURCE = re.compile(r"((rtsps?|https?)-[\w-]*|[\w-]{35,50}-)(?<=-)[0-9a-f]{4}")
# Only the scheme and an IPv4 address are kept: a host name is indistinguishable from a password in the slug.
SAFE_PREFIX = re.compile(r"(?:(?:rtsps?|https?)-(?:(?:\d{1,3}-){4})?)?")
ALL_SOURCES = "SELECT source FROM runs UNION SELECT source FROM bouts"  # a salvaged store may lack a bout's run


def redact_stream_sources(database: sqlite3.Connection) -> None:
    """Rename each stream to its safe prefix and a number. It runs before the migration, so a kill causes a retry."""
    database.execute("BEGIN IMMEDIATE")
    with database:
        sources = database.execute(ALL_SOURCES)
        for number, source in enumerate([source for (source,) in sources if STREAM_SOURCE.fullmatch(source)], 1):
            _rename_source(database, source, f"{SAFE_PREFIX.findall(source)[0]}stream-{number}")
    if any(re.search(r"stream-\d+$", source) for (source,) in database.execute(ALL_SOURCES).fetchall()):
        # Free pages, unused space within pages and the write-ahead log may all hold stale copies of a row.
        database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")


def _rename_source(database: sqlite3.Connection, source: str, new_source: str) -> None:
    database.execute("UPDATE runs SET source = ?, piste = 'redacted' WHERE source = ?", (new_source, source))
    statement = (
        "SELECT id, json_extract(details, '$.left'), json_extract(details, '$.right') FROM bouts WHERE source = ?"
    )
    for bout_id, left, right in database.execute(statement, [source]).fetchall():
        search_text = normalize_token(f"{left or ''} {right or ''} {new_source}")
        database.execute("UPDATE bouts SET source = ?, words = ? WHERE id = ?", (new_source, search_text, bout_id))
