"""What the verdicts change in a source's table, whichever format it has."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from dlprio_core.core.answers import DROPPED
from dlprio_core.core.class_map import ClassMap
from dlprio_core.core.literals import literal
from dlprio_core.data import columns
from dlprio_core.data.classes import BITS
from dlprio_core.data.label_format import label_format
from dlprio_core.exchange.request import Request

_JSON_NUMBER = r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?"
_JSON_NUMBERS = re.compile(rf"{_JSON_NUMBER}|\[{_JSON_NUMBER}(, {_JSON_NUMBER})*\]")


@dataclass(frozen=True)
class Edits:
    """Rows go by the numbers that their reader gave them, and columns by position from 0."""

    header: list[str]
    """With the name of the added column, if there is one."""
    header_line: int
    """0 if the header is no row of the file."""
    added: int | None
    """The column for the labels, if the table had none."""
    cells: dict[int, dict[int, str]]
    """By row and column, the cells that change."""
    dropped: set[int]
    are_values: bool
    """The labels are numbers."""
    encoding: str = ""
    sheet: str = ""
    """With `encoding`, the settings under which the table was read."""
    are_lists: bool = False
    """The cells are lists, even in a column that is new."""

    @property
    def columns(self) -> set[int]:
        """The columns in which any cell changes."""
        return {column for row in self.cells.values() for column in row}

    def of_row(self, line: int) -> dict[int, str]:
        """Return a row's new cells, which in the header is the name of the added column."""
        if line == self.header_line and self.added is not None:
            return {self.added: self.header[self.added]}
        return self.cells.get(line, {})

    def example_of(self, values: Iterable[object]) -> object:
        """Return a value of the type that a column holds: its first, or text if it has none."""
        return [] if self.are_lists else next((value for value in values if value is not None), "")


def like(text: str, example: object) -> Any:
    """Return a cell as the type that its column holds."""
    if isinstance(example, bool) and text.casefold() in BITS:
        return BITS[text.casefold()] == "1"
    if isinstance(example, list | dict) and isinstance(listed := literal(text), list | dict):
        return listed
    is_numeric = isinstance(example, int | float | list) and _JSON_NUMBERS.fullmatch(text)
    return json.loads(text) if is_numeric else text


def free_name(header: list[str]) -> str:
    """Return a name for a new column of labels."""
    names = chain(["label"], (f"label_{number}" for number in count(2)))
    taken = set(map(columns.plain, header))
    return next(name for name in names if columns.plain(name) not in taken)


def edits_of(request: Request) -> Edits:
    split, items = request.split, request.items()
    header, lines = split.layout["header"], split.items["line"].to_numpy()
    places = split.layout["label_columns"] or [len(header)]
    form, reading = label_format(request.dataset.task), request.dataset.settings.source(split.name)
    write = form.cell_writer(split, request.dataset.class_map, reading.first_label)
    unedited = ClassMap.of(request.dataset.class_map.source)
    as_read = form.cell_writer(split, unedited, reading.first_label)
    # Labels that came from another file are in no cell of this one.
    given = request.dataset.source_labels(split.name).texts()
    written = [None] * len(items) if "joined" in split.layout else given.tolist()
    cells = {}
    for line, label, before in zip(lines.tolist(), items["label"], written, strict=True):
        if label and label != before:
            old = dict(zip(places, as_read(before), strict=True)) if before else {}
            new = zip(places, write(label), strict=True)
            cells[line] = {column: text for column, text in new if text != old.get(column)}
    added = len(header) if cells and not split.layout["label_columns"] else None
    return Edits(
        header if added is None else [*header, free_name(header)],
        split.layout.get("header_line", 0),
        added,
        cells,
        set(lines[items["status"].isin(DROPPED)].tolist()),
        form.numeric,
        reading.encoding,
        reading.sheet,
    )
