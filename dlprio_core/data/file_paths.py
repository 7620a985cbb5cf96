"""Finding the files that a table's cells name."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.data import modalities

TRIED = 50
_is_file = os.path.isfile
"""Path.is_file raises an error for a cell that is a text, and too long to be a name."""


def _by_stem(folder: Path) -> dict[str, list[Path]]:
    """Return the folder's files of its commonest modality, by their names without a suffix."""
    try:
        files = sorted(folder.iterdir())
    except (OSError, ValueError):
        return {}
    kind, found = modalities.commonest(file.name for file in files), dict[str, list[Path]]()
    for file in files:
        if kind and modalities.by_name(file.name) is kind:
            found.setdefault(file.stem, []).append(file)
    return found


def file_paths(cells: Sequence[str], table: Path) -> list[str]:
    """Resolve paths from the table's folder, or bare names from a folder beside it.

    A name without a suffix means the one file that it fits.
    """
    names, by_stem = [cell.replace("\\", "/") for cell in cells], cache(_by_stem)

    def fitting(path: Path) -> list[Path]:
        if modalities.by_name(path.name) or _is_file(path):
            return [path]
        return by_stem(path.parent).get(path.name, [path])

    def count_found(base: Path) -> int:
        return sum(_is_file(fitting(base / name)[0]) for name in names[:TRIED])

    here = table if table.is_dir() else table.parent
    base = max([here, here / "images", here / "audio", here / table.stem], key=count_found)
    paths = []
    for name in names:
        first, *others = fitting(base / name)
        if others:
            raise DlprioError(
                f'{table}: "{name}" fits both {first.name} and {others[0].name}. Add its suffix.'
            )
        paths.append(str(first))
    return paths


def are_there(cells: Sequence[str], table: Path) -> bool:
    """Return whether most of the first cells name a file that exists."""
    paths = file_paths(cells[:TRIED], table)
    return 2 * sum(map(_is_file, paths)) > len(paths)
