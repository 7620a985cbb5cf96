"""Reading classes from a source."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from dlprio_core.core.arrays import Arrays, FloatArray
from dlprio_core.core.class_map import ClassMap
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels
from dlprio_core.core.settings import Reading
from dlprio_core.core.task import Task
from dlprio_core.data.classes import are_bits, is_index, positions, spelling, without
from dlprio_core.data.columns import Table
from dlprio_core.data.label_format import CellWriter, LabelFormat, ModelHead
from dlprio_core.data.other_tasks import MULTI_LABEL, TAGGING, holds_tags, unsupported
from dlprio_core.data.source import Source
from dlprio_core.data.split import Split
from dlprio_core.tasks.classification import one_hot, score_columns
from dlprio_core.tasks.classification.arrays import read_indices, read_logits
from dlprio_core.tasks.classification.classes import class_list, label_indices, unify
from dlprio_core.tasks.classification.labels import ClassLabels

_LIST = re.compile(r"""\[(['"\d].*)?\]|\{['"].*\}|\(['"].*['"],?\)""")


def _from_zero(label: str | None, path: Path) -> str | None:
    if label is None or not is_index(spelling(label)):
        return label
    if spelling(label) == "0":
        raise DlprioError(f"{path} has a label of 0, but first_label is 1.")
    return str(int(spelling(label)) - 1)


def _check_plain(source: Source, path: Path) -> None:
    """Refuse labels that are lists, objects or the tags of tokens."""
    joined = source.layout.get("joined")
    if holds_tags([label for label in source.labels if label]):
        raise unsupported(f"{joined or path}: the labels are tags for tokens", TAGGING)
    for row, label in enumerate(source.labels):
        if label and _LIST.fullmatch(label):
            where = f'{joined or path}, item "{source.ids[row]}": the column of labels'
            if source.lines and not joined and (columns := source.layout.get("label_columns")):
                where = f'{path}, row {source.lines[row]}: "{source.layout["header"][columns[0]]}"'
            if label.startswith("{"):
                raise DlprioError(f"{where} holds nested fields. Give one plain label per item.")
            raise unsupported(f"{where} holds lists", MULTI_LABEL)


class ClassFormat(LabelFormat):
    label_arrays = ("labels", "targets")

    def output_arrays(self, task: Task) -> tuple[str, ...]:
        return "logits", "probs", "predictions"

    def score_columns(self, table: Table, free: list[int]) -> list[int]:
        return score_columns.among(table, free)

    def read_scores(self, source: Source, table: Table, chosen: list[int]) -> None:
        source.classes, source.given["logits"] = score_columns.read(table, chosen)
        if len(chosen) == 1:
            source.layout["binary_score"] = table.header[chosen[0]]
            name = f'"{source.classes[1]}"' if source.classes else "1, the second of two"
            source.note(f"{table.named(chosen)} is read as the score of the class {name}.")

    def read_table(self, source: Source, table: Table, spare: list[int], settings: Reading) -> None:
        chosen = table.listed("label", settings.label_column)
        if len(chosen) > 1:
            if not all(are_bits(table.cells[column]) for column in chosen):
                raise DlprioError(
                    f"{table.path}: {table.named(chosen)} are several columns of labels. Set "
                    "label_column (--label-column) to one, or to a column of 0 and 1 per class."
                )
            one_hot.read(source, table, chosen)
            return
        notices = list(source.notices)
        super().read_table(source, table, spare, settings)
        flags = [column for column in spare if are_bits(table.cells[column])]
        is_open = not settings.label_column and not source.layout["label_columns"]
        if is_open and one_hot.are_classes(table, flags):
            source.notices = notices
            if table.path.name != one_hot.ROBOFLOW_TABLE:
                source.guessed_column = ", ".join(table.header[column] for column in flags)
            one_hot.read(source, table, flags)

    def read_label_array(
        self, source: Source, array: NDArray[Any], path: Path, settings: Reading
    ) -> None:
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.dtype.kind in "US":
            super().read_label_array(source, array, path, settings)
        else:
            source.labels = read_indices(array, source.classes, settings.first_label, path)
            source.label_kind = "names" if source.classes else "indices"

    def scores_in(self, arrays: Arrays, path: Path, task: Task) -> FloatArray | None:
        if "logits" in arrays or "probs" in arrays:
            return read_logits(arrays, path)
        if "predictions" in arrays:
            raise DlprioError(
                f"{path}: `predictions` are a regression's, and go with `targets`. For classes, "
                "call the scores `logits` or `probs`."
            )
        return None

    def settle_labels(self, source: Source, path: Path, settings: Reading) -> None:
        """Number the classes from 0, and give each one spelling."""
        if source.label_refusal:
            raise source.label_refusal
        if settings.unlabelled:
            source.labels = [label or None for label in without(settings.unlabelled, source.labels)]
        if source.guessed_column and len(columns := source.layout["label_columns"]) > 1:
            header = source.layout["header"]
            source.classes = source.classes or [one_hot.class_of(header[c]) for c in columns]
        if settings.first_label and source.label_kind != "names":
            source.labels = [_from_zero(label, path) for label in source.labels]
        if source.label_kind == "text":
            _check_plain(source, path)
            source.labels, notices = unify(source.labels, settings.marks_as_classes)
            for notice in notices:
                source.note(notice, "labels")

    def classes(
        self, configured: Sequence[str], splits: Sequence[Split], head: ModelHead | None
    ) -> list[str]:
        width, namings = head or (None, [])
        return class_list(configured, splits, width, namings)

    def labels(self, split: Split, classes: Sequence[str]) -> Labels:
        return ClassLabels.of(label_indices(split, classes), classes)

    def cell_writer(self, split: Split, classes: ClassMap, first_label: int) -> CellWriter:
        """Write classes in the table's own spelling or numbering."""
        source, used, homes = classes.source, split.label_names, classes.homes
        if len(columns := split.layout["label_columns"]) > 1:
            names = [split.layout["header"][column] for column in columns]
            write = one_hot.writer(names, source, split.layout["bits"])
            sources = {name: source[home] for name, home in homes.items() if home < len(source)}
            return lambda name: write(sources.get(name, name))
        own = {source[index]: name for name, index in positions(used, source).items()}
        if used and all(map(is_index, used)) and (first_label or not any(map(is_index, source))):
            own = {name: str(home + first_label) for name, home in homes.items()}
        return lambda name: [own.get(name, name)]


FORMAT = ClassFormat()
