"""A file of labels by id: the truth for a replay or a repair, or labels to join or import."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dlprio_core.core.answers import DROPPED
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.core.task import DEFAULT_TASK
from dlprio_core.data import columns, other_tasks
from dlprio_core.data.formats import FORMATS, format_of, npz
from dlprio_core.data.label_format import label_format
from dlprio_core.data.limits import Allowance
from dlprio_core.data.numbers import spell
from dlprio_core.data.records import is_prose, names_file
from dlprio_core.data.source import Source, row_numbers
from dlprio_core.data.tables import SUFFIXES, Rows, read_rows

TRUTH_COLUMNS = ("truth", "true", "truelabel", "trueclass", "groundtruth", "answer", "verdict")


def _is_title(cell: str) -> bool:
    return len(cell) > 1 and (columns.is_known(cell) or columns.plain(cell) in TRUTH_COLUMNS)


class NotById(DlprioError):
    """The table is not plainly one of ids and labels."""


def answer_table(
    path: Path, rows: Rows, id_column: str = "", label_column: str = ""
) -> Iterator[tuple[int, str, str, dict[str, str]]]:
    """Yield each row's number, id and label, and all its cells by their columns' plain names."""
    not_by_id = NotById(f"{path} needs two columns, called id and label.")
    chosen = {columns.plain(name) for name in (id_column, label_column) if not name.isdecimal()}

    def is_header(row: Sequence[str]) -> bool:
        return any(_is_title(cell) or columns.plain(cell) in chosen - {""} for cell in row)

    top = next((i for i, (_, row) in enumerate(rows[:20]) if is_header(row)), -1)
    if (top < 0 and chosen - {""}) or "," in label_column:
        raise not_by_id
    header: Sequence[str] = rows[top][1] if top >= 0 else ["id", "label"]
    plain = [columns.plain(name) for name in header]
    roles = {"id": id_column, "input": ""}
    named_ids = (columns.matching(role, header, name, path) for role, name in roles.items())
    label = columns.matching("label", header, label_column, path) if label_column else None
    item = next((column for column in named_ids if column is not None), None)
    texts = set(plain) & set(columns.NAMES["text"].split())
    if item is None and len(header) == 2 and not texts:
        item = 1 if label == 0 or (_is_title(header[0]) and not _is_title(header[1])) else 0
        cells = [row[item] for _, row in rows[top + 1 :] if len(row) > item]
        if is_prose([cell for cell in cells if not names_file(cell)]):
            raise not_by_id
    if item is None:
        raise not_by_id
    if label is None:
        label = next((i for i, name in enumerate(plain) if name in TRUTH_COLUMNS), None)
    label = columns.matching("label", header, "", path) if label is None else label
    label = 1 - item if label is None and len(header) == 2 else label
    if label is None or label == item or (top < 0 and any(len(row) != 2 for _, row in rows)):
        raise not_by_id
    ids = [row[item] for _, row in rows[top + 1 :] if len(row) > item]
    other_tasks.check_boxes(path, header, ids)
    for line, row in rows[top + 1 :]:
        if any(row[len(header) :]):
            raise DlprioError(
                f"{path}, row {line} has more cells than the header. Check its quotes."
            )
        cells = [*row, *[""] * len(header)]
        yield line, cells[item], cells[label], dict(zip(plain, cells, strict=False))


def _table(path: Path, split: str, reading: Reading) -> Source:
    """Read a table of ids and labels, such as an export of dlprio's, which holds both splits."""
    source = Source([], [], "text")
    chosen = {columns.plain(reading.id_column), columns.plain(reading.label_column)}
    rows = read_rows(path, reading.encoding, reading.sheet)
    for _, item, label, named in answer_table(path, rows, reading.id_column, reading.label_column):
        if named.get("split") not in {"train", "pool"} - {split}:
            source.ids.append(item)
            dropped = named.get("status") in DROPPED
            source.labels.append(named["status"] if dropped else label or None)
            for name, cell in named.items():
                if name and not _is_title(name) and name not in chosen:
                    source.metadata.setdefault(name, []).append(cell)
    return source


def _array(path: Path, reading: Reading) -> Source:
    try:
        array = np.load(path, mmap_mode="r")  # which refuses a header that promises too much
    except (ValueError, EOFError):
        raise DlprioError(f"{path} is not an array of numbers or text.") from None
    count = len(array) if array.ndim else 0
    Allowance(path, "give one label per item").check_rows(count)
    source = Source(row_numbers(count), [None] * count)
    label_format(source.task(reading)).read_label_array(source, array, path, reading)
    return source


def read_truth(
    path: Path, split: str, task: str = DEFAULT_TASK, how: Reading | None = None
) -> Source:
    """Read the labels, as text, of a table, an array in the rows' order, or any other source.

    `how` gives a table's encoding, sheet and columns.
    """
    if not path.exists():
        raise DlprioError(f"{path} does not exist. Check the path.")
    suffix = path.suffix.lower()
    reading = (how or Reading()).model_copy(update={"task": task, "split": split})
    if suffix == ".npy":
        source = _array(path, reading)
    elif (found := format_of(path, reading)) not in FORMATS:  # it is a task's own
        source = found.read(path, reading)
        label_format(source.task(reading)).spell_labels(source, reading)
    elif suffix in SUFFIXES:
        try:
            return _table(path, split, reading)
        except NotById as refusal:  # it may be a source, whose ids and labels its reader knows
            try:
                source = found.read(path, reading)
            except (columns.NoSuchColumn, other_tasks.Unsupported):
                raise
            except DlprioError:
                raise refusal from None
            if not source.layout["label_columns"]:
                raise
    elif suffix == ".npz":
        source = npz.read(path, reading, labels_only=True)
    else:
        source = found.read(path, reading)
    if source.label_refusal:
        raise source.label_refusal
    if source.label_array is not None:
        source.labels = [None if np.isnan(row[0]) else spell(row) for row in source.label_array]
    return source
