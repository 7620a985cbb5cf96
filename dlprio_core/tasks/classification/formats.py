"""Reading classes from a source."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from dlprio_core.core.arrays import Arrays, FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels
from dlprio_core.core.settings import Reading
from dlprio_core.core.task import Task
from dlprio_core.data.classes import is_index, positions, spelling
from dlprio_core.data.columns import Table
from dlprio_core.data.label_format import CellWriter, LabelFormat, ModelHead
from dlprio_core.data.source import Source
from dlprio_core.data.split import Split
from dlprio_core.tasks.classification import score_columns
from dlprio_core.tasks.classification.arrays import read_indices, read_logits
from dlprio_core.tasks.classification.classes import class_list, label_indices, unify
from dlprio_core.tasks.classification.labels import ClassLabels

_LIST = re.compile(r"""\[(['"\d].*)?\]|\{['"].*\}""")


def _from_zero(label: str | None, path: Path) -> str | None:
    if label is None or not is_index(spelling(label)):
        return label
    if spelling(label) == "0":
        raise DlprioError(f"{path} has a label of 0, but first_label is 1.")
    return str(int(spelling(label)) - 1)


class ClassFormat(LabelFormat):
    label_arrays = ("labels", "targets")

    def output_arrays(self, task: Task) -> tuple[str, ...]:
        return "logits", "probs", "predictions"

    def score_columns(self, table: Table, free: list[int]) -> list[int]:
        return score_columns.among(table, free)

    def read_scores(self, source: Source, table: Table, chosen: list[int]) -> None:
        source.classes, source.given["logits"] = score_columns.read(table, chosen)

    def read_table(self, source: Source, table: Table, spare: list[int], settings: Reading) -> None:
        super().read_table(source, table, spare, settings)
        for row, label in enumerate(source.labels):
            if label and _LIST.fullmatch(label):
                where, name = table.where(row), table.named(source.layout["label_columns"])
                raise DlprioError(f"{where}: {name} holds lists. Give one label per item.")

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
        if settings.first_label and source.label_kind != "names":
            source.labels = [_from_zero(label, path) for label in source.labels]
        if source.label_kind == "text":
            source.labels, notices = unify(source.labels)
            for notice in notices:
                source.note(notice, "labels")

    def classes(
        self, configured: Sequence[str], splits: Sequence[Split], head: ModelHead | None
    ) -> list[str]:
        width, namings = head or (None, [])
        return class_list(configured, splits, width, namings)

    def labels(self, split: Split, classes: Sequence[str]) -> Labels:
        return ClassLabels.of(label_indices(split, classes), classes)

    def cell_writer(self, split: Split, classes: Sequence[str], first_label: int) -> CellWriter:
        """Write classes in the table's own spelling or numbering."""
        used = split.label_names
        own = {classes[index]: name for name, index in positions(used, classes).items()}
        if used and all(map(is_index, used)) and (first_label or not any(map(is_index, classes))):
            own = {name: str(index + first_label) for index, name in enumerate(classes)}
        return lambda name: [own.get(name, name)]


FORMAT = ClassFormat()
