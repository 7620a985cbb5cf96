"""Picking out the source among files that came together, in an archive or an upload."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dlprio_core.core.errors import DlprioError, NotReadyError
from dlprio_core.core.progress import Progress
from dlprio_core.core.settings import Reading
from dlprio_core.data import archives
from dlprio_core.data.columns import NAMES, plain
from dlprio_core.data.formats import described, format_of, idx, parquet
from dlprio_core.data.formats.folder import FORMAT as FOLDER
from dlprio_core.data.formats.walking import children
from dlprio_core.data.modalities import by_name
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.records import names_file
from dlprio_core.data.seals import check_seal
from dlprio_core.data.tables import SUFFIXES, read_rows

_WRAPPED = (parquet.SAVED_DATASET, parquet.FORMAT, described.FIFTYONE)


def _describes_items(file: Path) -> bool:
    if archives.archive_in(file) == file:
        return True
    try:
        is_idx = format_of(file, Reading()) is idx.FORMAT
    except DlprioError:
        return False
    return file.suffix not in (".txt", ".json") and not (is_idx and "labels" in file.name)


def unwrapped(path: Path) -> Path:
    """Return the Parquet, saved or FiftyOne folder that is all that `path` holds; else `path`.

    Class folders find their own way through wrappers, so that an id is a path from the source.
    """
    inner = path
    while inner.is_dir() and not any(by_name(f.name) not in (None, Texts) for f in inner.iterdir()):
        if described.metadata_in(inner):
            break
        if any(form.matches(inner) for form in _WRAPPED):
            return inner
        if len(folders := list(filter(Path.is_dir, children(inner)))) != 1:
            break
        if inner.resolve().is_relative_to(folders[0].resolve()):  # a link upwards
            break
        inner = folders[0]
    return path


def source_among(root: Path, what: str) -> Path:
    """Return the one table or array at the top, else the folder, once inside any lone wrapper."""
    if len(inside := children(root)) == 1 and (inside[0].is_dir() or _is_source(inside[0])):
        root = inside[0]
    if (
        root.is_file()
        or any(form.matches(root) for form in _WRAPPED)
        or described.metadata_in(root)
    ):
        return root
    tables = [child for child in children(root) if child.is_file() and _describes_items(child)]
    if any(by_name(file.name) is not Texts for file in FOLDER.files(root, Reading())):
        tables = [table for table in tables if _lists_files(table)]  # others are notes on the data
    if len(tables) > 1:
        raise DlprioError(
            f"{what} holds both {tables[0].name} and {tables[1].name}. Give one for each split."
        )
    return tables[0] if tables else root


def _lists_files(table: Path) -> bool:
    if table.suffix.lower() not in SUFFIXES:
        return True
    cells = [cell for _, row in read_rows(table)[:50] for cell in row]
    return any(names_file(cell) or plain(cell) in NAMES["input"].split() for cell in cells)


def _is_source(file: Path) -> bool:
    return _describes_items(file) or file.suffix in (".txt", ".json")


def locate(path: Path, cache: Path, progress: Progress, passive: bool, encoding: str) -> Path:
    """Return the source at a path; if that names an archive or leads into one, once unpacked."""
    archive = archives.archive_in(path)
    if archive is None:
        return unwrapped(path)
    folder = archives.folder_for(archive, cache, encoding)
    if not check_seal(folder):
        if passive:
            raise NotReadyError(f"{archive.name} is not unpacked as it is now, and needs a scan.")
        archives.unpack(archive, folder, progress, encoding)
    folder /= archives.FILES
    if path == archive:
        return unwrapped(source_among(folder, str(archive)))
    inside = path.relative_to(archive)
    for root in (folder, *children(folder)[:1]):
        if (root / inside).exists():
            return unwrapped(root / inside)
    raise DlprioError(f"{archive} holds no {inside}. Check the path.")


@contextmanager
def naming_archive(given: Path, cache: Path) -> Iterator[None]:
    """Make errors name a place in the user's archive, instead of its unpacked copy in `cache`."""
    try:
        yield
    except DlprioError as error:
        if archive := archives.archive_in(given):
            separator = re.escape(os.sep)
            copy = re.escape(str(cache)) + f"{separator}[^{separator}]+{separator}{archives.FILES}"
            error.args = (re.sub(copy, lambda _: str(archive), str(error)),)
        raise
