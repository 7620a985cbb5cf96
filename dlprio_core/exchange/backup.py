"""A project's irreplaceable files as one zip, and a summary of what that holds."""

import sqlite3
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

from dlprio_core.core import settings
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import replacing
from dlprio_core.core.settings import ROUNDS, SPLITS, Settings, resolved_path
from dlprio_core.data.archives import archive_in
from dlprio_core.data.formats import format_of
from dlprio_core.data.locating import unwrapped
from dlprio_core.models.loading import spec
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


def _parts(project: Settings, folder: Path) -> Iterator[tuple[str, str, list[Path]]]:
    """Yield what each part of the project is, what the settings call it, and its files."""
    for split in SPLITS:
        reading = project.source(split)
        if reading.source:
            path = resolved_path(reading.source, folder)
            files = [archive_in(path) or path]
            if folder in path.parents and not archive_in(path):  # a table may name outside files
                with suppress(DlprioError):
                    path = unwrapped(path)
                    files = list(format_of(path, reading).files(path, reading))
            yield f"the {split} data", reading.source, files
        for noun, stored in (("labels", reading.labels), ("predictions", reading.predictions)):
            if stored:
                yield f"the {split} {noun}", stored, [resolved_path(stored, folder)]
    for setting, text in spec.named_code(project):
        noun = spec.FORMS[setting][0] if setting in spec.FORMS else setting
        file = text if text.lower().endswith(spec.WHOLE) else text.rpartition(":")[0]
        is_round = text.startswith(f"hf:{ROUNDS}/")
        files = [resolved_path(f"{text[3:]}/config.json" if is_round else file, folder)]
        yield f"the {noun}", text, files
    for weights in filter(None, (project.model.weights, project.traces.weights)):
        yield "the weights", weights, [resolved_path(weights, folder)]


def summary(folder: Path, held: Collection[Path]) -> list[str]:
    """Return a few lines on a backup that holds these files from the project's own folders."""
    counts = Counter(file.relative_to(folder).parts[0] for file in held)
    folders = [f"{name}/ ({n:,} {'file' if n == 1 else 'files'})" for name, n in counts.items()]
    lines = [f"It holds {', '.join(['the settings', 'the verdicts and accounts', *folders])}."]
    try:
        project = settings.load(folder)
    except DlprioError:
        return [*lines, "Any data or model outside those folders is not in it."]
    inside, outside, kept = [], [], set(held)
    for title, name, files in _parts(project, folder):
        if kept.issuperset(files):
            inside.append(f"{title} ({name})")
        elif kept.isdisjoint(files):
            outside.append(f"{title} ({name})")
        else:
            inside.append(f"the table of {title} ({name})")
            outside.append(f"the files that {name} names")
    if inside:
        lines.append(f"That includes {', '.join(inside)}.")
    if outside:
        lines.append(f"It does not hold {', '.join(outside)}.")
    return lines
