"""A CSV table with a row for each box."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data import tables
from dlprio_core.data.columns import NAMES, plain
from dlprio_core.tasks.detection.sources import probing
from dlprio_core.tasks.detection.sources.document import (
    Annotations,
    Corners,
    Document,
    Edits,
    numbers,
    part_for,
    spelt,
)

SUFFIXES, HEADER_BYTES = (".csv", ".tsv"), 4096
FORMS = {
    "corners": ("xmin ymin xmax ymax", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom"),
    "sides": ("left top width height", "x y w h", "x y width height", "xmin ymin width height"),
    "centre": ("xcenter ycenter width height", "cx cy w h"),
}
IMAGES, LABELS = (
    [*NAMES["input"].split(), "imageid"],
    [*NAMES["label"].split(), "name", "categoryname", "categoryid"],
)


class Columns(NamedTuple):
    image: int
    label: int
    box: list[int]
    form: str

    @classmethod
    def among(cls, header: Sequence[str], settings: Reading) -> "Columns | None":
        names = [re.sub(r"^(bbox|box|roi)(?=.)", "", plain(name)) for name in header]
        for form, box in ((form, each.split()) for form, every in FORMS.items() for each in every):
            if set(box) <= set(names):
                others = [name for name in names if name not in box]
                image = next(
                    (n for n in (plain(settings.input_column), *IMAGES) if n and n in others), None
                )
                label = next(
                    (n for n in (plain(settings.label_column), *LABELS) if n and n in others), None
                )
                if image and label:
                    return cls(
                        names.index(image), names.index(label), list(map(names.index, box)), form
                    )
        return None

    def corners(self, values: Sequence[float]) -> Corners:
        x, y, width, height = values
        x, y = (x - width / 2, y - height / 2) if self.form == "centre" else (x, y)
        return values if self.form == "corners" else (x, y, x + width, y + height)

    def values(self, corners: Corners) -> Sequence[float]:
        x1, y1, x2, y2 = corners
        start = ((x1 + x2) / 2, (y1 + y2) / 2) if self.form == "centre" else (x1, y1)
        return corners if self.form == "corners" else (*start, x2 - x1, y2 - y1)


def _has_columns(file: Path, settings: Reading) -> bool:
    with file.open("rb") as opened:
        first = opened.readline(HEADER_BYTES).decode("utf-8-sig", "replace")
    return Columns.among(re.split(r"[,;\t|]", first), settings) is not None


class BoxTable(Document):
    title = "table of boxes"
    file: Path

    def __init__(self, file: Path, settings: Reading) -> None:
        self.file, self._settings = file, settings

    @classmethod
    def at(cls, path: Path, settings: Reading) -> "BoxTable | None":
        root = probing.unwrapped(path)
        if not any(file.suffix.lower() in SUFFIXES for file in probing.some_children(root)):
            root = probing.of_split(path, settings.split)
        is_asked = settings.task != "auto" or settings.predictions
        if not is_asked and probing.has_class_folders(root):
            return None
        near = [
            file for file in (path, *probing.some_children(root)) if file.suffix.lower() in SUFFIXES
        ]
        found = [
            file
            for file in near[: probing.MOST_OPENED]
            if file.is_file() and _has_columns(file, settings)
        ]
        if not found or settings.labels or settings.id_column:
            return None
        table = cls(path if path.is_file() else part_for(settings.split, found, root), settings)
        # One box for each image may be a slice of a classification, or a regression's target.
        images = [row[table._columns.image] for _, row in table._rows]
        repeats = len(set(images)) < len(images)
        return table if repeats or is_asked else None

    @cached_property
    def _cells(self) -> tables.Cells:
        return tables.read_cells(self.file, self._settings.encoding)

    @cached_property
    def _columns(self) -> Columns:
        if (found := Columns.among(self._cells.rows[0], self._settings)) is None:
            raise DlprioError(f"{self.file} needs columns for the image, the class and the box.")
        return found

    @cached_property
    def _rows(self) -> list[tuple[int, list[str]]]:
        """Those that are not blank, with their numbers, and each as wide as the header."""
        header, *body = self._cells.rows
        return [
            (line, row + [""] * (len(header) - len(row)))
            for line, row in enumerate(body, 2)
            if any(row)
        ]

    def _has_box(self, row: list[str]) -> bool:
        return any(row[column].strip() for column in self._columns.box)

    def files(self) -> list[Path]:
        return [self.file, *map(Path, self.read().paths)]

    def read(self) -> Annotations:
        found, columns, places = Annotations(), self._columns, dict[str, int]()
        for line, row in self._rows:
            name, label = (tables.unprotect(row[c].strip()) for c in (columns.image, columns.label))
            place, where = places.setdefault(name, len(places)), f"{self.file}, row {line}"
            if self._has_box(row):
                if not label:
                    raise DlprioError(f"{where} has a box, but no class.")
                cells = [row[column].replace(",", ".") for column in columns.box]
                found.add_box(place, label, columns.corners(numbers(cells, where)))
        found.ids, found.declared = list(places), [(0, 0)] * len(places)
        found.in_fractions = 0 < found.corner_array.max(initial=0) <= 1.5
        names = [name.replace("\\", "/") for name in found.ids]
        for suffix in ("", ".jpg", ".png", ".jpeg"):
            if root := probing.images_root([name + suffix for name in names], self.file):
                found.paths = [str(root / f"{name}{suffix}") for name in names]
                break
        return found

    def edited(self, edits: Edits) -> Iterator[tuple[PurePosixPath, bytes]]:
        written = self.file.read_bytes()
        if edits:
            out, newline = io.StringIO(), "\r\n" if b"\r\n" in written[:HEADER_BYTES] else "\n"
            is_marked = written.startswith(codecs.BOM_UTF8)
            is_quoted = written.removeprefix(codecs.BOM_UTF8).startswith(b'"')
            writer = csv.writer(
                out,
                delimiter=self._cells.delimiter,
                lineterminator=newline,
                quoting=csv.QUOTE_ALL if is_quoted else csv.QUOTE_MINIMAL,
            )
            writer.writerows([self._cells.rows[0], *self._edited_rows(edits)])
            text = out.getvalue()
            written = text.encode("utf-8" if text.isascii() and not is_marked else "utf-8-sig")
        yield PurePosixPath(self.file.name), written

    def _edited_rows(self, edits: Edits) -> Iterator[list[str]]:
        columns, boxes, digits = self._columns, count(), 6 if self.read().in_fractions else 2
        own: dict[str, list[list[str]]] = {}
        for _, row in self._rows:
            own.setdefault(row[columns.image].strip(), []).append(row)
        places = {name: place for place, name in enumerate(own)}

        def put(row: list[str], label: str | None, corners: Corners | None) -> list[str]:
            cells = {} if label is None else {columns.label: tables.protect(label)}
            if corners is not None:
                cells |= {
                    c: str(spelt(v, digits))
                    for c, v in zip(columns.box, columns.values(corners), strict=True)
                }
            return [cells.get(column, cell) for column, cell in enumerate(row)]

        # A column that is the same in all of each image's rows is about the image.
        shared = [
            all(len({row[c] for row in rows}) == 1 for rows in own.values())
            for c in range(len(self._cells.rows[0]))
        ]
        written: set[str] = set()
        for _, row in self._rows:
            name = row[columns.image].strip()
            place, box = places[name], next(boxes) if self._has_box(row) else -1
            is_gone = box in edits.removed or (box < 0 and place in edits.added)
            rows = [] if is_gone else [put(row, *edits.changed.get(box, (None, None)))]
            if row is own[name][-1]:
                blank = [
                    cell if shared[c] and c not in (columns.label, *columns.box) else ""
                    for c, cell in zip(range(len(shared)), row, strict=False)
                ]
                rows += [put(blank, *new) for new in edits.added.get(place, ())]
                rows = rows or ([] if name in written else [blank])  # or the image would be lost
            written.update([name] if rows else [])
            yield from () if place in edits.dropped else rows
