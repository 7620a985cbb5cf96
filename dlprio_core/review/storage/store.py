"""`review.sqlite`: the append-only log of verdicts, and the batches that were served."""

import json
import sqlite3
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd

from dlprio_core.core.errors import DlprioError
from dlprio_core.review.storage import database, unfinished
from dlprio_core.review.storage.schema import migrate

FILE_NAME = database.FILE_NAME
Origin = Literal["person", "imported", "simulated"]
State = Literal["open", "finished", "closed"]
"""Being answered; showing its summary; left behind for the next batch."""
SERVED_COLUMNS = [
    "item_id",
    "input_hash",
    "score",
    "predicted",
    "label",
    "suggested",
    "reason",
    "draw_probability",
    "audit",
    "chance",
]
_UNWRITTEN = {
    "SQLITE_FULL": "the disk that holds {} is full (No space left on device)",
    "SQLITE_IOERR_WRITE": "the disk that holds {} is full, over its quota or failing",
}
DECIDED = "decided"
"""The fact that changes with every decision on items or classes, so that other processes notice."""
RULING = "ruling"
"""The kind of action whose verdicts are an engineer's last word, and outrank any opinions."""
IN_PLACE = "items-"
"""Starts the uid of an action on items that an engineer picked, outside any batch."""
STANDING = """NOT EXISTS (SELECT 1 FROM actions undo WHERE undo.undoes = actions.uid)
    AND NOT EXISTS (
        SELECT 1 FROM actions later WHERE later.withdraws = actions.annotator
        AND (later.seq > actions.seq OR EXISTS (
            SELECT 1 FROM actions ending WHERE ending.batch = actions.batch
            AND ending.kind = 'withdrawal' AND ending.seq > later.seq
        ))
        AND NOT EXISTS (SELECT 1 FROM actions undo WHERE undo.undoes = later.uid)
    )"""
"""Neither undone nor withdrawn. A withdrawal covers late answers in a batch that it ended."""


class Verdict(NamedTuple):
    split: str
    item_id: str
    input_hash: str
    """The item's key. For an input that has no copy, that is its hash."""
    kind: str
    value: str


@dataclass(frozen=True)
class Action:
    """One thing that an annotator did. Its uid makes a repeated delivery harmless."""

    uid: str
    kind: str
    annotator: str
    origin: Origin = "person"
    batch: str | None = None
    undoes: str | None = None
    withdraws: str | None = None
    """The annotator whose earlier verdicts and notes it takes out, until it is undone."""


@dataclass(frozen=True)
class Batch:
    uid: str
    queue: str
    split: str
    annotator: str
    method: str
    ranked_by: str
    fitted_on: int
    """How many verdicts the ranker had learnt from."""
    model_version: str
    note: str
    opened_at: float
    touched_at: float
    state: State
    selection: str = ""
    """What an engineer kept it to, such as a region. Empty for the top of the whole queue."""
    blind: bool = False
    """The grid showed nothing that the model says."""


def new_uid() -> str:
    return uuid.uuid4().hex


class Store:
    """Reads and writes the database, with a rollback journal so that one file holds it all."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.readings: dict[str, Any] = {}
        """The last reading of each split's verdicts, which `SplitVerdicts` keeps here."""
        self._local = threading.local()
        # SQLite's own waiting is by polling, in which one of many threads can starve.
        self._writing = threading.Lock()
        unfinished.check_restored(folder)
        with self._explaining():
            database.create_if_new(self.path)
        database.check_present(self.path)
        with self._connection() as connection:
            database.check_length(connection, self.path)
            migrate(connection, self.path)
            self.uid = database.identity(connection)
        database.witness(folder, self.uid)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if current := getattr(self._local, "connection", None):
            yield current
            return
        with self._explaining(), closing(database.connect(self.path)) as connection:
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA synchronous = FULL")
            yield connection

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            if cause := _UNWRITTEN.get(name := getattr(error, "sqlite_errorname", "")):
                raise DlprioError(f"Nothing can be saved: {cause.format(FILE_NAME)}.") from error
            unfinished.check_restored(self.path.parent)
            database.check_present(self.path)
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise database.lost(self.path, f"cannot be used ({error})") from error
            raise DlprioError(f"{self.path} cannot be used: {error}.") from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commit together everything that this thread does to the store inside the block."""
        with self._connection() as connection:
            if connection.in_transaction:
                yield connection
                return
            self._local.connection = connection
            try:
                with self._writing, connection:
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
            finally:
                self._local.connection = None

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._connection() as connection:
            return connection.execute(query, values).fetchall()

    def write(self, statement: str, *values: object) -> None:
        """Run one statement, as part of this thread's transaction if it has one."""
        with self.transaction() as connection:
            connection.execute(statement, values)

    def query(self, query: str, *values: object) -> pd.DataFrame:
        with self._connection() as connection:
            cursor = connection.execute(query, values)
            names = [column[0] for column in cursor.description]
            return pd.DataFrame(cursor.fetchall(), columns=names, dtype=object)

    def append(
        self, action: Action, verdicts: Iterable[Verdict] = (), notes: Iterable[Sequence[str]] = ()
    ) -> bool:
        """Add to the log. Return False if the action was there already."""
        with self.transaction() as connection:
            cursor = connection.execute(
                "INSERT INTO actions (uid, kind, annotator, origin, batch, undoes, withdraws, at) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (uid) DO NOTHING",
                (*astuple(action), time.time()),
            )
            if not cursor.rowcount:
                return False
            seq = cursor.lastrowid
            connection.executemany(
                "INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?)", [(seq, *v) for v in verdicts]
            )
            connection.executemany(
                "INSERT INTO notes VALUES (?, ?, ?, ?, ?)", [(seq, *note) for note in notes]
            )
            return True

    def undo(self, uid: str, by: str, batch: str | None = None) -> None:
        """Take an action back, by adding another to the log."""
        self.append(Action(new_uid(), "undo", by, batch=batch, undoes=uid))

    def fact(self, name: str, default: Any = None) -> Any:
        """Read one of the few values, beside the log, that the project must remember."""
        found = self.rows("SELECT value FROM facts WHERE name = ?", name)
        return json.loads(found[0][0]) if found else default

    def set_fact(self, name: str, value: object) -> None:
        if self.fact(name) != value:
            self.write("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def revision(self) -> int:
        """Return a number that grows with every action."""
        return self.rows("SELECT coalesce(max(seq), 0) FROM actions")[0][0]

    def extent(self) -> tuple[int, str]:
        """Return how many actions and verdicts the log holds; and the last action's uid."""
        found = self.rows(
            "SELECT seq + (SELECT coalesce(max(rowid), 0) FROM verdicts), uid FROM actions "
            "ORDER BY seq DESC LIMIT 1"
        )
        return found[0] if found else (0, "")

    def last_batch_uid(self) -> str:
        return self.rows("SELECT max(rowid), uid FROM batches")[0][1] or ""

    def verdicts(self, split: str, batch: str | None = None) -> pd.DataFrame:
        """Return every verdict that has been neither undone nor withdrawn, oldest first."""
        return self.query(
            "SELECT uid, annotator, origin, at, batch, item_id, input_hash, verdicts.kind, value, "
            f"actions.kind = '{RULING}' AS ruling FROM verdicts JOIN actions ON action = seq "
            f"WHERE split = ? {'AND batch = ?' if batch else ''} AND {STANDING} "
            "ORDER BY verdicts.rowid",
            *([split, batch] if batch else [split]),
        ).astype({"ruling": bool})

    def notes(self, split: str, kind: str = "note") -> pd.DataFrame:
        """Return what the standing actions of this kind say about items, oldest first."""
        return self.query(
            "SELECT uid, batch, annotator, item_id, input_hash, text FROM notes JOIN actions "
            f"ON action = seq WHERE split = ? AND kind = ? AND {STANDING} ORDER BY seq",
            split,
            kind,
        )

    def action_uids(self, batch: str) -> list[str]:
        query = "SELECT uid FROM actions WHERE batch = ? ORDER BY seq"
        return [uid for (uid,) in self.rows(query, batch)]

    def add_batch(self, batch: Batch, items: pd.DataFrame) -> None:
        cells = items[SERVED_COLUMNS].fillna({"predicted": "", "suggested": ""})
        rows = cells.astype(object).to_numpy().tolist()
        with self.transaction() as connection:
            self.write(f"INSERT INTO batches VALUES ({', '.join('?' * 14)})", *astuple(batch))
            connection.executemany(
                f"INSERT INTO served VALUES ({', '.join('?' * 12)})",
                [(batch.uid, position, *row) for position, row in enumerate(rows)],
            )

    def touch_batch(self, uid: str, state: State | None = None) -> None:
        """Renew a batch's lease, and move it to another state. A closed batch stays closed."""
        change = "UPDATE batches SET touched_at = ?, state = coalesce(?, state)"
        self.write(f"{change} WHERE uid = ? AND state != 'closed'", time.time(), state, uid)

    def _batches(self, condition: str, *values: Any) -> list[Batch]:
        rows = self.rows(f"SELECT * FROM batches WHERE {condition} ORDER BY rowid", *values)
        return [Batch(*row) for row in rows]

    def batch(self, uid: str) -> Batch | None:
        return next(iter(self._batches("uid = ?", uid)), None)

    def batches(self, queue: str, split: str) -> list[Batch]:
        return self._batches("queue = ? AND split = ?", queue, split)

    def answered_batches(self, annotator: str) -> list[Batch]:
        answered = f"SELECT batch FROM actions JOIN verdicts ON action = seq WHERE {STANDING}"
        return self._batches(f"annotator = ? AND uid IN ({answered})", annotator)

    def open_batches(self) -> list[Batch]:
        return self._batches("state = 'open'")

    def latest_batch(self, annotator: str) -> Batch | None:
        batches = self._batches("annotator = ? AND state != 'closed'", annotator)
        return max(batches, key=lambda batch: batch.touched_at, default=None)

    def served(self, batch: str) -> pd.DataFrame:
        """Return a batch's items as they were shown, indexed by position."""
        query = f"SELECT {', '.join(SERVED_COLUMNS)} FROM served WHERE batch = ? ORDER BY position"
        items = self.query(query, batch)
        unpredicted = items["predicted"] == ""
        items.loc[unpredicted & (items["suggested"] == ""), "suggested"] = None
        items.loc[unpredicted, "predicted"] = None
        return items
