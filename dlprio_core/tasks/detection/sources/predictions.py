"""A detector's saved boxes: a COCO results file, or a folder of YOLO files with confidences."""

import json
import re
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.data.joining import matcher
from dlprio_core.tasks.detection.sources import probing, yolo
from dlprio_core.tasks.detection.sources.coco import load_json
from dlprio_core.tasks.detection.sources.document import Annotations
from dlprio_core.tasks.detection.task import LEAST

PIECE_BYTES = 1 << 20
NAMED, NUMBERED, CATEGORY = "name:", "number:", "category:"
"""Start the key of a predicted class: its name, its place from 0, or its id in a COCO file."""


@dataclass
class Saved:
    """Images and classes are numbered in the order in which their keys first occur."""

    in_fractions: bool
    images: dict[str, int] = field(default_factory=dict)
    classes: dict[str, int] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    """Any that the file itself gives to its numbers."""
    values: "array[float]" = field(default_factory=lambda: array("f"))

    def add(self, image: str, key: str, corners: Any, confidence: float) -> None:
        if not 0 <= confidence <= 1:
            raise ValueError(f"its score is {confidence}, and not from 0 to 1")
        place = self.images.setdefault(image, len(self.images))
        if confidence >= LEAST:
            self.values.extend(
                (*corners, confidence, self.classes.setdefault(key, len(self.classes)), place)
            )

    @property
    def table(self) -> FloatArray:
        """A row for each box: its corners, confidence, class and image."""
        return np.frombuffer(self.values, np.float32).reshape(-1, 7)


def _in_pieces(path: Path, take: Callable[[Any], Any]) -> bool:
    """Read a large list without ever holding all of its text. False if the file is not one."""
    with path.open("rb") as file:
        rest = file.read(PIECE_BYTES)
        if len(rest) < PIECE_BYTES or not re.match(rb"\s*\[", rest):
            return False
        while more := file.read(PIECE_BYTES):
            first, found, last = (rest + more).rpartition(b"},")
            try:
                entries = json.loads(first + b"}]") if found else []
                rest = b"[" + last if found else last
            except ValueError:  # the cut fell inside an entry
                entries, rest = [], rest + more
            for entry in entries:
                take(entry)
    try:
        for entry in json.loads(rest):
            take(entry)
    except ValueError as error:
        raise DlprioError(f"{path} is not valid JSON ({error}).") from None
    return True


def _results(path: Path, encoding: str) -> Saved:
    saved, names = Saved(in_fractions=False), dict[str, str]()

    def take(entry: Any) -> Any:
        """Keep only the numbers, since a file may hold millions of boxes."""
        if not isinstance(entry, dict) or "bbox" not in entry:
            return entry
        try:
            x, y, width, height = map(float, entry["bbox"])
            name = entry.get("category_name")
            key = f"{NAMED}{name}" if name else f"{CATEGORY}{entry['category_id']}"
            saved.add(
                str(entry.get("file_name") or entry["image_id"]),
                key,
                (x, y, x + width, y + height),
                float(entry["score"]),
            )
        except (KeyError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise DlprioError(
                f"{path}: {str(entry)[:100]} is no prediction, since {cause}."
            ) from None
        return None

    if _in_pieces(path, take):
        return saved
    content = load_json(path, encoding, object_hook=take)
    if isinstance(content, dict) and "annotations" in content:  # with its own images and categories
        names = {
            f"{CATEGORY}{c.get('id')}": f"{NAMED}{c.get('name')}"
            for c in content.get("categories", [])
        }
        files = {str(each.get("id")): each.get("file_name") for each in content.get("images", [])}
        saved.names = names
        saved.images = {files.get(key) or key: place for key, place in saved.images.items()}
    elif not isinstance(content, list) or any(content):
        raise DlprioError(
            f"{path} must be a list, with an image_id, category_id, bbox and score in each entry."
        )
    return saved


def _yolo_files(folder: Path) -> Saved:
    saved, (named_in, names) = Saved(in_fractions=True), yolo.names_near(folder)
    saved.names = {f"{NUMBERED}{number}": f"{NAMED}{name}" for number, name in names.items()}
    for file in probing.files_below(folder, frozenset({".txt"})):
        for row, line in enumerate(yolo.lines_of(file) if file != named_in else [], 1):
            if line.strip():
                number, corners, confidence = yolo.read_line(line, where := f"{file}, line {row}")
                if confidence is None or not 0 <= confidence <= 1:
                    raise DlprioError(
                        f"{where} has no confidence from 0 to 1. Save with save_conf=True."
                    )
                saved.add(
                    file.relative_to(folder).with_suffix("").as_posix(),
                    f"{NUMBERED}{number}",
                    corners,
                    confidence,
                )
    return saved


def read(path: Path, encoding: str) -> Saved:
    return _yolo_files(path) if path.is_dir() else _results(path, encoding)


def finder(source: Annotations, by_id: bool) -> Callable[[str], int]:
    """Return what gives an image's place: by its COCO id, its path, or its name as a number."""
    stems = [str(PurePosixPath(name.replace("\\", "/")).with_suffix("")) for name in source.ids]
    matchers = cache(lambda: (matcher(source.ids), matcher([f"{stem}.txt" for stem in stems])))
    last = (stem.rpartition("/")[2] for stem in stems)
    numbered = {
        name.lstrip("0") or "0": place for place, name in enumerate(last) if name.isdecimal()
    }

    def place_of(key: str) -> int:
        if by_id and source.image_keys and (key in source.image_keys or key.isdecimal()):
            return source.image_keys.get(key, -1)
        by_name, by_stem = matchers()
        tried = (by_stem(f"{key}.txt"), by_name(key), numbered.get(key, -1) if by_id else -1)
        return next((place for place in tried if place >= 0), -1)

    return place_of
