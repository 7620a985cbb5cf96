"""The corrected data as files: in class folders, or in FiftyOne's classification layout."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import pandas as pd

from dlprio_core.data import modalities
from dlprio_core.data.split import Split
from dlprio_core.errors import DlprioError
from dlprio_core.exchange.request import Request
from dlprio_core.review.answers import CODES

Files = Iterator[tuple[PurePosixPath, bytes]]
ONE_SPLIT = b'---\nconfigs:\n- config_name: default\n  data_files: "**"\n---\n'
"""Without it, the datasets library takes a file called train.png for a split."""
DROPPED = set(CODES) - {"unsure"}


def safe_name(name: str) -> str:
    """A name that every file system takes as one visible file. What it cannot hold is %-escaped."""
    unsafe = r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$'
    return re.sub(unsafe, lambda found: f"%{ord(found[0]):02X}", name)


def _inputs(split: Split, rows: pd.Index) -> Iterator[tuple[int, list[str], bytes]]:
    """Each row's own path, in parts below the source, and its content."""
    if split.inputs is None:
        raise DlprioError(
            f"The {split.name} split has outputs alone, so it has no files to export."
        )
    root = os.path.commonpath([Path(path).parent for path in split.paths]) if split.paths else ""
    for row in rows:
        if not split.inputs.still_holds(row, split.hashes[row]):
            raise DlprioError(f'"{split.ids[row]}" has changed since it was read. Scan again.')
        content, suffix = split.inputs.original(row)
        if split.paths:
            parts = list(Path(os.path.relpath(split.paths[row], root)).parts)
        else:
            parts = [safe_name(part) for part in split.ids[row].split("/") if part] or ["item"]
            parts[-1] += "" if modalities.by_name(parts[-1]) else suffix
        yield row, parts, content


class _Names:
    """Gives each file its own name, under as few of its old folders as keep it apart."""

    def __init__(self, by_stem: bool = False) -> None:
        self._by_stem = by_stem
        self._taken: set[str] = set()

    def place(self, folder: str, parts: list[str], row: int) -> PurePosixPath:
        options = [parts[-depth:] for depth in range(1, len(parts) + 1)] + [
            [f"row-{row}", parts[-1]]
        ]
        for option in options:
            path = PurePosixPath(folder, *option)
            key = str(
                path.with_suffix("") if self._by_stem else path
            ).casefold()  # as some disks do
            if key not in self._taken:
                self._taken.add(key)
                break
        return path


def _kept(request: Request) -> pd.DataFrame:
    if request.workspace.regression:
        raise DlprioError("This format is for classes. For a regression, use manifest or csv.")
    items = request.items()
    return items[~items["status"].isin(DROPPED)]


def class_folders(request: Request) -> Files:
    """As torchvision's ImageFolder and Hugging Face's imagefolder read them."""
    items, names = _kept(request), _Names()
    items, lines = items[items["label"] != ""], []
    if items.empty:
        raise DlprioError(f"No item of {request.split.name} has a label yet.")
    unmoved_first = items.sort_values("fault", kind="stable").index  # they keep their paths
    for row, parts, content in _inputs(request.split, unmoved_first):
        label, given = items.at[row, "label"], items.at[row, "given_label"]
        stays = label == given and parts[0] == label and len(parts) > 1
        path = names.place("/".join(parts[:-1]) if stays else safe_name(label), parts, row)
        lines.append(
            json.dumps({"file_name": str(path), "label": label, "id": items.at[row, "id"]})
        )
        yield path, content
    yield PurePosixPath("metadata.jsonl"), "".join(f"{line}\n" for line in lines).encode()
    yield PurePosixPath("README.md"), ONE_SPLIT


def fiftyone(request: Request) -> Files:
    items, names, classes = _kept(request), _Names(by_stem=True), request.workspace.classes
    index_of, labels = {name: index for index, name in enumerate(classes)}, {}
    for row, parts, content in _inputs(request.split, items.index):
        path = names.place("data", parts, row)
        labels[str(path.relative_to("data").with_suffix(""))] = index_of.get(items.at[row, "label"])
        yield path, content
    yield PurePosixPath("labels.json"), json.dumps({"classes": classes, "labels": labels}).encode()
