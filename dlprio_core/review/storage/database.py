"""The file `review.sqlite`: made whole or not at all, and never made again in silence.

A second file names the database that the project has, so that its loss can be told from a new
project.
"""

import os
import shlex
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import replacing, write_atomically
from dlprio_core.review.storage.schema import migrate

FILE_NAME, WITNESS, LOCK = "review.sqlite", "review.id", ".review.lock"
FILES = (f"{FILE_NAME}-journal", FILE_NAME, WITNESS, LOCK)
SET_ASIDE = "review-before-*.sqlite"
"""What a database is renamed to when it is replaced on purpose, as by a reset of the demo."""
SMALLEST_PAGE = 512


def connect(path: Path) -> sqlite3.Connection:
    """Open a database that exists. Left to itself, SQLite would make an empty one."""
    address = f"file:{quote(os.fsencode(path), safe='')}?mode=rw"
    return sqlite3.connect(address, 30, isolation_level=None, uri=True)


def lost(path: Path, how: str) -> DlprioError:
    """Return the refusal for a database that is gone or damaged."""
    return DlprioError(
        f"{path} {how}, and it held the project's verdicts. Bring them back from a backup: "
        f"dlprio restore {shlex.quote(str(path.parent))} FILE --force. To start afresh with no "
        f"verdicts or accounts instead, move {FILE_NAME} and {WITNESS} out of the project."
    )


def check_present(path: Path) -> None:
    if not path.exists():
        raise lost(path, "is missing")
    if path.stat().st_size < SMALLEST_PAGE:
        raise lost(path, "is empty or cut short")


def check_length(connection: sqlite3.Connection, path: Path) -> None:
    """SQLite notices missing pages, but reads the missing end of the last one as zeros."""
    with connection:
        connection.execute("BEGIN")
        connection.execute("PRAGMA user_version")  # undoes a crash, and keeps writers out
        if path.stat().st_size % connection.execute("PRAGMA page_size").fetchone()[0]:
            raise lost(path, "is cut short")


def identity(connection: sqlite3.Connection) -> str:
    uid: str = connection.execute("SELECT uid FROM identity").fetchone()[0]
    return uid


def _witnessed(folder: Path) -> str | None:
    file = folder / WITNESS
    return file.read_text(encoding="utf-8", errors="replace").strip() if file.exists() else None


def witness(folder: Path, uid: str) -> None:
    """Record that the project has this database."""
    if _witnessed(folder) != uid:
        with suppress(OSError):  # a project that cannot be written can still be read
            write_atomically(folder / WITNESS, f"{uid}\n".encode())


def _was_set_aside(folder: Path, uid: str) -> bool:
    for file in folder.glob(SET_ASIDE):
        with suppress(sqlite3.DatabaseError), closing(connect(file)) as connection:
            if identity(connection) == uid:
                return True
    return False


def create_if_new(path: Path) -> None:
    """Make the database of a project that has not had one."""
    if path.exists():
        return
    with FileLock(path.parent / LOCK):
        uid = _witnessed(path.parent)
        if not path.exists() and (uid is None or _was_set_aside(path.parent, uid)):
            with replacing(path) as draft:
                with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
                    migrate(connection, path)
                # A journal left by an earlier database would be played into this one.
                path.with_name(f"{FILE_NAME}-journal").unlink(missing_ok=True)
