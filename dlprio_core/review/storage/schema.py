"""The layout of `review.sqlite`. To change it, append a migration; never edit a released one."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from dlprio_core.core.errors import DlprioError

APPLICATION_ID = 0x646C7072

_FIRST = [
    f"PRAGMA application_id = {APPLICATION_ID}",
    "CREATE TABLE identity (uid TEXT NOT NULL)",
    "INSERT INTO identity VALUES (lower(hex(randomblob(8))))",
    """CREATE TABLE batches (
        uid TEXT PRIMARY KEY,
        queue TEXT NOT NULL,
        split TEXT NOT NULL,
        annotator TEXT NOT NULL,
        method TEXT NOT NULL,
        ranked_by TEXT NOT NULL,
        fitted_on INTEGER NOT NULL,
        model_version TEXT NOT NULL,
        note TEXT NOT NULL,
        opened_at REAL NOT NULL,
        touched_at REAL NOT NULL,
        state TEXT NOT NULL
    )""",
    """CREATE TABLE served (
        batch TEXT NOT NULL REFERENCES batches,
        position INTEGER NOT NULL,
        item_id TEXT NOT NULL,
        input_hash TEXT NOT NULL,
        score REAL NOT NULL,
        predicted TEXT NOT NULL,
        label TEXT,
        suggested TEXT NOT NULL,
        reason TEXT NOT NULL,
        draw_probability REAL NOT NULL,
        PRIMARY KEY (batch, position)
    )""",
    """CREATE TABLE actions (
        seq INTEGER PRIMARY KEY,
        uid TEXT NOT NULL UNIQUE,
        kind TEXT NOT NULL,
        annotator TEXT NOT NULL,
        origin TEXT NOT NULL,
        at REAL NOT NULL,
        batch TEXT REFERENCES batches,
        undoes TEXT
    )""",
    "CREATE INDEX actions_by_batch ON actions (batch)",
    "CREATE INDEX actions_by_undoes ON actions (undoes) WHERE undoes IS NOT NULL",
    """CREATE TABLE verdicts (
        action INTEGER NOT NULL REFERENCES actions,
        split TEXT NOT NULL,
        item_id TEXT NOT NULL,
        input_hash TEXT NOT NULL,
        kind TEXT NOT NULL,
        value TEXT NOT NULL
    )""",
    "CREATE INDEX verdicts_by_action ON verdicts (action)",
    """CREATE TABLE notes (
        action INTEGER NOT NULL REFERENCES actions,
        split TEXT NOT NULL,
        item_id TEXT NOT NULL,
        input_hash TEXT NOT NULL,
        text TEXT NOT NULL
    )""",
    *(
        f"""CREATE TRIGGER {table}_never_{change} BEFORE {change} ON {table}
        BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END"""
        for table in ("actions", "verdicts", "notes")
        for change in ("update", "delete")
    ),
]

_AUDITS = [
    "ALTER TABLE batches ADD COLUMN selection TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE served ADD COLUMN audit INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE served ADD COLUMN chance REAL NOT NULL DEFAULT 0",
    "CREATE TABLE populations (key TEXT PRIMARY KEY, fingerprints BLOB NOT NULL)",
    """CREATE TABLE draws (
        batch TEXT PRIMARY KEY REFERENCES batches,
        population TEXT NOT NULL REFERENCES populations,
        frame BLOB NOT NULL,
        size INTEGER NOT NULL,
        expected REAL NOT NULL,
        typical REAL NOT NULL,
        reach REAL NOT NULL
    )""",
]

_TEAMS = [
    "ALTER TABLE batches ADD COLUMN blind INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE actions ADD COLUMN withdraws TEXT",
    "CREATE INDEX actions_by_withdraws ON actions (withdraws) WHERE withdraws IS NOT NULL",
    """CREATE TABLE accounts (
        name TEXT PRIMARY KEY,
        role TEXT NOT NULL,
        password_hash TEXT NOT NULL
    )""",
    """CREATE TABLE sign_ins (
        secret_hash TEXT PRIMARY KEY,
        name TEXT NOT NULL REFERENCES accounts ON DELETE CASCADE,
        expires_at REAL NOT NULL
    )""",
]

_CHANGES = [
    "CREATE TABLE rosters (split TEXT PRIMARY KEY, state TEXT NOT NULL, entries BLOB NOT NULL)",
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE models (
        key TEXT PRIMARY KEY,
        known_from INTEGER NOT NULL,
        vouched INTEGER NOT NULL DEFAULT 0
    )""",
]

MIGRATIONS: list[Sequence[str]] = [_FIRST, _AUDITS, _TEAMS, _CHANGES]
"""A database's `user_version` counts how many of these it has had."""


def _version(connection: sqlite3.Connection, path: Path) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    owner = connection.execute("PRAGMA application_id").fetchone()[0]
    if owner != APPLICATION_ID and connection.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise DlprioError(f"{path} is another program's database. Move it out of the project.")
    if version > len(MIGRATIONS):
        raise DlprioError(f"{path} was written by a newer dlprio. Upgrade dlprio to open it.")
    return version


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    """Bring the database up to date in one transaction, so that a failure changes nothing."""
    with connection:
        connection.execute("BEGIN")
        if _version(connection, path) == len(MIGRATIONS):
            return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for statements in MIGRATIONS[_version(connection, path) :]:
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
