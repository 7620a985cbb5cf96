"""Quick looks into a folder, which may be any source at all."""

import os
from itertools import islice
from pathlib import Path

from dlprio_core.data.formats.annotated_images import annotation_format
from dlprio_core.data.formats.split_names import SPLIT_NAMES
from dlprio_core.data.formats.walking import folders_below, is_clutter
from dlprio_core.data.modalities.images import SUFFIXES

MOST_LISTED, MOST_OPENED = 2000, 20


def some_children(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        names = [entry.name for entry in islice(entries, MOST_LISTED)]
    return [folder / name for name in sorted(names) if not is_clutter(name)]


def child(folder: Path, *names: str) -> Path | None:
    """Return the folder in it that has one of these names, in any case."""
    return next(
        (f for f in some_children(folder) if f.name.casefold() in names and f.is_dir()), None
    )


def unwrapped(folder: Path) -> Path:
    """Go through the folders that only wrap a data set."""
    for _ in range(3):
        if len(inside := some_children(folder)) != 1 or not inside[0].is_dir():
            break
        folder = inside[0]
    return folder


def of_split(folder: Path, split: str) -> Path:
    """Go on into the split's own folder, if there is one."""
    root = unwrapped(folder)
    names = ("train",) if split == "train" else ("val", "valid", "validation")
    return child(root, *names) or (split != "train" and child(root, "test")) or root


def has_class_folders(folder: Path) -> bool:
    usual = {*SPLIT_NAMES, "images", "jpegimages", "data", "labels", "annotations"}
    inner = [each for each in some_children(folder) if each.name.casefold() not in usual]
    return sum(each.is_dir() for each in inner[: 5 * MOST_OPENED]) > 1


def in_format(folder: Path | None, name: str, *suffixes: str) -> list[Path]:
    """Return some of a folder's files that are in a format of boxes."""
    children = some_children(folder) if folder else []
    alike = [file for file in children if file.suffix.lower() in suffixes]
    return [file for file in alike[:MOST_OPENED] if annotation_format(file) == name]


def files_below(folder: Path, suffixes: frozenset[str] = SUFFIXES) -> list[Path]:
    """List every image, or every file with one of the suffixes."""
    found = (here / name for here, names, _ in folders_below(folder) for name in names)
    return sorted((file for file in found if file.suffix.lower() in suffixes), key=str)


def images_root(names: list[str], beside: Path) -> Path | None:
    """Return the folder near an annotation file that holds the images of these names."""
    words = [beside.stem, beside.stem.rpartition("_")[2]]  # instances_val2017.json
    homes = (beside.parent, beside.parent.parent)
    roots = [home / part for home in homes for part in ("", "images", "JPEGImages", "data")]
    roots += [root / word for root in roots for word in words]
    roots += [folder for folder in some_children(beside.parent) if folder.is_dir()][:MOST_OPENED]
    sample = names[:: 1 + len(names) // MOST_OPENED]
    held = [sum(os.path.isfile(root / name) for name in sample) for root in roots]  # noqa: PTH113 (it survives any name)
    return roots[held.index(max(held))] if any(held) else None
