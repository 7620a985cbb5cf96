"""The files below a folder: those that are inputs, and the others."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dlprio_core.core.settings import FILE_NAME
from dlprio_core.data import modalities


class Listing(NamedTuple):
    inputs: list[Path]
    """The files of one modality, in a fixed order."""
    others: list[Path]
    hidden: int
    """How many files and folders were left out as clutter."""

    def unsupported(self) -> Counter[str]:
        """Count the images, clips and videos that dlprio cannot decode, by suffix."""
        suffixes = (Path(file.name.lower().removesuffix(".gz")).suffix for file in self.others)
        return Counter(suffix for suffix in suffixes if suffix in modalities.UNSUPPORTED)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")


def children(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if not is_clutter(child.name))


def folders_below(root: Path) -> Iterator[tuple[Path, list[str], int]]:
    """Yield each folder, the names of its files, and how much clutter was left out of it."""
    for here, folders, names in os.walk(root, followlinks=True):
        folder = Path(here)
        kept = [
            name
            for name in folders
            if not is_clutter(name)
            and not (folder / name / FILE_NAME).exists()
            and not folder.resolve().is_relative_to((folder / name).resolve())  # a link upwards
        ]
        shown = [name for name in names if not is_clutter(name)]
        yield folder, shown, len(folders) - len(kept) + len(names) - len(shown)
        folders[:] = kept


def list_files(root: Path) -> Listing:
    found = list(folders_below(root))
    kind = modalities.commonest(name for _, names, _ in found for name in names)
    inputs: list[Path] = []
    others: list[Path] = []
    for folder, names, _ in found:
        for name in names:
            (inputs if kind and modalities.by_name(name) is kind else others).append(folder / name)
    hidden = sum(count for _, _, count in found)
    return Listing(sorted(inputs, key=str), sorted(others, key=str), hidden)


def parts_below(root: Path, file: Path) -> list[str]:
    """Return the names on the way to a file, as valid Unicode even if their bytes are not UTF-8."""
    parts = file.parts[len(root.parts) :]
    return [os.fsencode(part).decode(errors="backslashreplace") for part in parts]
