"""Reading a regression's targets from a source."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlprio_core.core.arrays import Arrays, FloatArray
from dlprio_core.core.class_map import ClassMap
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels
from dlprio_core.core.settings import Reading
from dlprio_core.core.task import Task
from dlprio_core.data.classes import without
from dlprio_core.data.columns import Table, is_known
from dlprio_core.data.label_format import CellWriter, LabelFormat, ModelHead
from dlprio_core.data.npz_arrays import as_matrix
from dlprio_core.data.numbers import parse, plain_numbers, spell, widened
from dlprio_core.data.source import LABEL_ARRAY, Source
from dlprio_core.data.split import Split
from dlprio_core.tasks.regression.columns import read_targets, target_columns
from dlprio_core.tasks.regression.labels import Values

KEPT_DIGITS = 7
"""A spreadsheet rounds values to not many more."""
LEVELS = 8
"""Predictions are roughly the same if they rank in the same eighth. Rosters store these."""


def _has_classes(source: str) -> DlprioError:
    return DlprioError(
        f"{source} has classes, but the project is a regression. Set `task` to "
        '"classification" or "regression".'
    )


def _check_splits(splits: Sequence[Split], width: int | None) -> None:
    for split in splits:
        if split.label_names or "logits" in split.given:
            raise _has_classes(split.source)
        if split.has_labels:
            count = split.given[LABEL_ARRAY].shape[1]
            if count != (width := width or count):
                raise DlprioError(
                    f"{split.source} has {count} target(s) per item, but there are {width} "
                    "outputs. Set label_column to the targets' columns, with commas between; or, "
                    'if these are classes, set task = "classification".'
                )


def _as_targets(source: Source, path: Path) -> FloatArray:
    """Convert labels that came as text, such as folders named for an age."""
    width = len(parse(next(filter(None, source.labels))) or [0])
    values = [parse(label) if label else [np.nan] * width for label in source.labels]
    for item, label, numbers in zip(source.ids, source.labels, values, strict=True):
        if numbers is None or len(numbers) != width:
            raise DlprioError(f'{path}, item "{item}": "{label}" is not {width} number(s).')
    return np.array(values)


def _emptied(table: Table, settings: Reading) -> Table:
    """Return the table without the words that mean no label."""
    if not settings.unlabelled:
        return table
    return replace(table, cells=[without(settings.unlabelled, cells) for cells in table.cells])


class ValueFormat(LabelFormat):
    numeric = True
    label_arrays = ("targets", "labels")

    def output_arrays(self, task: Task) -> tuple[str, ...]:
        return "predictions", "logits", "probs"

    def claims_table(self, table: Table, spare: list[int], settings: Reading) -> bool:
        return bool(target_columns(_emptied(table, settings), spare, settings))

    def claims_arrays(self, arrays: Arrays) -> bool:
        if arrays.keys() & {"logits", "probs", "classes", "labels"}:
            return False
        if "predictions" in arrays or "targets" not in arrays:
            return "predictions" in arrays
        targets = arrays["targets"]  # class indices are often saved under this name, or one-hot
        return not np.isin(targets, (0, 1)).all() if targets.ndim > 1 else targets.dtype.kind == "f"

    def read_table(self, source: Source, table: Table, spare: list[int], settings: Reading) -> None:
        table = _emptied(table, settings)
        chosen = target_columns(table, spare, settings)
        if not chosen:
            super().read_table(source, table, spare, settings)
            return
        source.label_array, source.layout["label_columns"] = read_targets(table, chosen), chosen
        source.note(f"A regression: its targets are read from {table.named(chosen)}.", "labels")
        name, is_alone = table.header[chosen[0]], spare == chosen[:1]
        if source.recognised and is_alone and not settings.label_column and not is_known(name):
            source.guessed_column = name

    def read_label_array(
        self, source: Source, array: NDArray[Any], path: Path, settings: Reading
    ) -> None:
        if array.dtype.kind not in "fiu" or not array.size or not array.ndim:
            raise DlprioError(f"{path}: the targets are {array.dtype}, but must be numbers.")
        rows = widened(array.reshape(len(array), -1))
        source.label_array = np.where(np.isfinite(rows).all(axis=1, keepdims=True), rows, np.nan)

    def scores_in(self, arrays: Arrays, path: Path, task: Task) -> FloatArray | None:
        if (scores := arrays.get("predictions", arrays.get("logits"))) is not None:
            return as_matrix(scores.reshape(len(scores), -1), "predictions", path)
        if "probs" in arrays:
            raise _has_classes(path.name)
        return None

    def settle_labels(self, source: Source, path: Path, settings: Reading) -> None:
        source.labels = [label or None for label in without(settings.unlabelled, source.labels)]
        if any(source.labels):
            source.label_array, source.labels = _as_targets(source, path), [None] * len(source.ids)

    def rough_predictions(self, scores: FloatArray) -> NDArray[Any]:
        return np.asarray(np.ceil(pd.Series(scores[:, 0]).rank(pct=True) * LEVELS))

    def classes(
        self, configured: Sequence[str], splits: Sequence[Split], head: ModelHead | None
    ) -> list[str]:
        _check_splits(splits, head.width if head else None)
        return []

    def labels(self, split: Split, classes: Sequence[str]) -> Labels:
        targets = split.given.get(LABEL_ARRAY, np.full((len(split), 0), np.nan))
        return Values.of(targets)

    def cell_writer(self, split: Split, classes: ClassMap, first_label: int) -> CellWriter:
        if len(split.layout["label_columns"]) <= 1:
            return lambda text: [text]
        return lambda text: [spell([value]) for value in parse(text) or []]

    def tidy_column(self, cells: Sequence[str]) -> Sequence[str]:
        return plain_numbers(cells)

    def rounded(self, text: str) -> str:
        values = parse(text)
        return spell(values, KEPT_DIGITS) if values else text

    def are_close(self, first: str, second: str) -> bool:
        a, b = parse(first) or [], parse(second) or []
        return 0 < len(a) == len(b) and np.allclose(a, b, rtol=1e-4, atol=0)


FORMAT = ValueFormat()
