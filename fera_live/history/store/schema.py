"""The schema of `history.sqlite`, as a sequence of migrations. A released migration is never edited."""

import sqlite3

ADDED_ID_PREFIX = "added-"  # prefix of `touches.id_in_run` for a touch that the referee added
# `contested` is also true if a lamp is unknown, in which case the decision may be based on a single lamp.
HAS_TWO_LAMPS = "contested AND NOT instr(lamps, 'unknown')"
# Predicates of partial indexes. SQLite uses such an index only for a query that includes its predicate.
IS_OVERRULED = "decided != suggested AND decided != 'annulled'"
HAS_REFEREE_DECISION = f"{HAS_TWO_LAMPS} AND trainee_call IS NULL AND decided != 'annulled' AND suggested IS NOT NULL"
HAS_TRAINEE_CALL = f"{HAS_TWO_LAMPS} AND trainee_call != 'annulled' AND suggested IS NOT NULL"

DEFAULT_RETENTION_DAYS = 30  # of clips, in a new store

INITIAL_SCHEMA = (
    """CREATE TABLE settings (
        keep_days INTEGER  -- clip retention; NULL keeps clips until the disk is nearly full
    )""",
    f"INSERT INTO settings VALUES ({DEFAULT_RETENTION_DAYS})",
    """CREATE TABLE bouts (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        source TEXT NOT NULL,  -- camera, stream or video name
        started REAL NOT NULL,  -- Unix time, as are the next two
        changed REAL NOT NULL,
        trainee_since REAL,
        details TEXT NOT NULL,
        clock TEXT NOT NULL,
        words TEXT NOT NULL  -- normalized search text: the names and the source
    )""",
    """CREATE TABLE runs (
        name TEXT PRIMARY KEY,
        source TEXT NOT NULL,
        weapon TEXT NOT NULL,
        models TEXT NOT NULL,
        bout INTEGER REFERENCES bouts ON DELETE SET NULL,  -- current bout, which receives the next touch
        filed INTEGER NOT NULL DEFAULT 0  -- number of journal messages persisted
    )""",
    """CREATE TABLE touches (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        bout INTEGER NOT NULL REFERENCES bouts ON DELETE CASCADE,
        number INTEGER NOT NULL,
        run TEXT NOT NULL REFERENCES runs,
        id_in_run TEXT NOT NULL,
        at REAL NOT NULL,
        time_s REAL NOT NULL,
        contested INTEGER NOT NULL DEFAULT 0,
        suggested TEXT,  -- NULL for an abstention
        decided TEXT,  -- copied from the latest decision event
        decided_by TEXT,
        trainee_call TEXT,  -- made while the suggestion was hidden; immutable
        lamps TEXT NOT NULL,
        lamp_s TEXT NOT NULL,
        contacts_s TEXT,
        clock TEXT NOT NULL,
        call TEXT,
        clip TEXT,
        moves TEXT,
        UNIQUE (run, id_in_run)
    )""",
    # The event log. `act` is a `BoutEvent` as JSON; `touch` is the touch that it refers to or follows, or 0.
    """CREATE TABLE acts (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        bout INTEGER NOT NULL REFERENCES bouts ON DELETE CASCADE,
        touch INTEGER NOT NULL,
        act TEXT NOT NULL
    )""",
    "CREATE INDEX acts_of_bout ON acts (bout)",
    f"CREATE INDEX overruled ON touches (bout) WHERE {IS_OVERRULED}",
)
LEARNING_MIGRATION = (
    "ALTER TABLE runs ADD shadow INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE touches ADD opinion TEXT",
    "ALTER TABLE touches ADD look TEXT",  # `Saliency`
    "ALTER TABLE touches ADD label TEXT",
)
RESUMPTION_MIGRATION = (
    "ALTER TABLE runs ADD piste TEXT",  # the key by which a new run finds the bout to resume
    "ALTER TABLE runs ADD links TEXT",  # `SavedAccess`; NULL after a clean exit
    "ALTER TABLE acts ADD key TEXT",  # idempotency key
)
CORRECTIONS_MIGRATION = (
    "ALTER TABLE touches ADD delay_s REAL NOT NULL DEFAULT 0",
    "ALTER TABLE touches ADD hindrance TEXT",  # why the hit time is unreliable: 'untimed' or 'doubtful_tone'
    "ALTER TABLE touches ADD needs_call INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE touches ADD detected TEXT",  # the uncorrected columns, while the touch has corrections
    "ALTER TABLE bouts ADD video TEXT",  # `SourceVideo`
    """UPDATE bouts SET video = '{"is_complete":true}'
        WHERE source GLOB '*.*' AND NOT instr(source, '://')
        AND id IN (SELECT touches.bout FROM touches JOIN runs ON name = run WHERE piste IS NULL)""",
    # Delete finished video runs whose source no bout has, because a file name often names the fencers.
    """DELETE FROM runs WHERE piste IS NULL AND links IS NULL
        AND source NOT IN (SELECT source FROM bouts) AND NOT EXISTS (SELECT 1 FROM touches WHERE run = name)""",
    # Schema 3 recorded an untimed touch only in the text of its call.
    """UPDATE touches SET hindrance = 'untimed' WHERE instr(call, 'the moment of the hit is not known')
        OR instr(call, 'instant de la touche n''est pas connu')""",
    # Schema 3 counted points awarded during a rest. Clearing `resting` preserves those bouts' scores.
    """UPDATE touches SET clock = json_set(clock, '$.resting', json('false'))
        WHERE decided IN ('left', 'right') AND json_extract(clock, '$.resting')""",
    "ALTER TABLE settings ADD retention TEXT NOT NULL DEFAULT '{}'",  # `RetentionState`
    "UPDATE settings SET retention = json_object('clock', json_object('day_start', (SELECT max(changed) FROM bouts)))",
    """CREATE TABLE removals (
        id INTEGER PRIMARY KEY,
        day TEXT NOT NULL,
        reason TEXT NOT NULL,
        keep_days INTEGER,
        clip_count INTEGER NOT NULL,
        size_bytes INTEGER NOT NULL,
        date REAL NOT NULL,  -- Unix time, as are the next two
        oldest_date REAL NOT NULL,
        newest_date REAL NOT NULL,
        UNIQUE (day, reason)
    )""",
    "DROP INDEX IF EXISTS touches_of_bout",
    "DROP INDEX IF EXISTS judged",
    "DROP INDEX IF EXISTS trained",
    "CREATE INDEX touches_of_bout ON touches (bout, number)",
    f"""CREATE INDEX judged ON touches (run, suggested, decided, contested, trainee_call, lamps)
        WHERE {HAS_REFEREE_DECISION}""",
    f"CREATE INDEX trained ON touches (bout, suggested, trainee_call) WHERE {HAS_TRAINEE_CALL}",
    "CREATE INDEX pending_calls ON touches (id) WHERE needs_call",
)
MIGRATIONS = (INITIAL_SCHEMA, LEARNING_MIGRATION, RESUMPTION_MIGRATION, CORRECTIONS_MIGRATION)
SCHEMA_VERSION = len(MIGRATIONS)  # `PRAGMA user_version` holds the number of migrations applied


def migrate_schema(connection: sqlite3.Connection, version: int) -> None:
    """Apply the outstanding migrations up to `version`, in one transaction."""
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        # Read under the write lock, since another process may have migrated the database.
        current_version = connection.execute("PRAGMA user_version").fetchone()[0]
        for migration in MIGRATIONS[current_version:version]:
            for statement in migration:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {max(version, current_version)}")
