"""A project's irreplaceable files as one zip."""

import sqlite3
import tempfile
import time
import zipfile
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from dlprio_core.core import settings
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import replacing
from dlprio_core.review.storage import database
from dlprio_core.review.storage.store import FILE_NAME, Store

FILES = (settings.FILE_NAME, FILE_NAME)
FOLDERS = ("uploads", "objects", "repairs", "rounds", "finds", "versions", "demo")


def _snapshot(store: Store, path: Path) -> None:
    """Copy one moment of the database, whoever is writing. Nobody is signed in to the copy."""
    try:
        with closing(database.connect(store.path)) as live, closing(sqlite3.connect(path)) as copy:
            live.backup(copy)
            with copy:
                copy.execute("DELETE FROM sign_ins")
    except sqlite3.DatabaseError as error:
        raise DlprioError(f"{store.path} could not be copied: {error}.") from error
    check_database(path, str(store.path))


def check_database(path: Path, name: str) -> None:
    try:
        with closing(sqlite3.connect(path)) as connection:
            (state,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        state = str(error)
    if state == "ok" and not path.stat().st_size:
        state = "it is empty"
    if state != "ok":
        raise DlprioError(f"{name} is damaged: {' '.join(state.split())}.")


def serving_lock(folder: Path) -> FileLock:
    """Return the lock that a server holds, so that its project is not restored under it."""
    return FileLock(folder / ".serving", blocking=False, thread_local=False)


def default_name(folder: Path) -> str:
    return f"{folder.name}-{time.strftime('%Y%m%d-%H%M%S')}.zip"


def back_up(store: Store, out: Path) -> tuple[Path, list[Path]]:
    """Write the zip. Return its path, and the files that it took from the project's folders.

    `out` is a new file, or a folder for one with the time in its name.
    """
    folder = store.path.parent
    out = out / default_name(folder) if out.is_dir() or not out.suffix else out
    if out.exists():
        raise DlprioError(f"{out} exists, and a backup overwrites nothing. Choose another name.")
    kept = [path for name in FOLDERS for path in sorted((folder / name).rglob("*"))]
    kept = [path for path in kept if path.is_file()]
    with replacing(out) as temporary, tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        temporary.touch(0o600)  # it holds password hashes
        _snapshot(store, Path(scratch) / FILE_NAME)
        with zipfile.ZipFile(
            temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive:
            archive.write(Path(scratch) / FILE_NAME, FILE_NAME)
            for path in filter(Path.is_file, [folder / settings.FILE_NAME, *kept]):
                archive.write(path, path.relative_to(folder))
    return out, kept
