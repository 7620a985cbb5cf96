"""Reading a regression's targets from a source."""

from collections.abc import Sequence

import numpy as np

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels
from dlprio_core.data.label_format import CellWriter, LabelFormat, ModelHead
from dlprio_core.data.split import Split
from dlprio_core.data.targets import parse, plain_numbers, spell
from dlprio_core.tasks.regression.labels import Values

KEPT_DIGITS = 7
"""A spreadsheet rounds values to not many more."""


def check_regression(splits: Sequence[Split], width: int | None) -> None:
    for split in splits:
        if split.label_names or "logits" in split.given:
            raise DlprioError(
                f"{split.source} has classes, but the project is a regression. Set `task` to "
                '"classification" or "regression".'
            )
        if "targets" in split.given and split.has_labels:
            count = split.given["targets"].shape[1]
            if count != (width := width or count):
                raise DlprioError(
                    f"{split.source} has {count} target(s) per item, but there are {width} "
                    "outputs. Set label_column to the targets' columns, with commas between; or, "
                    'if these are classes, set task = "classification".'
                )


class ValueFormat(LabelFormat):
    numeric = True

    def classes(
        self, configured: Sequence[str], splits: Sequence[Split], head: ModelHead | None
    ) -> list[str]:
        check_regression(splits, head.width if head else None)
        return []

    def labels(self, split: Split, classes: Sequence[str]) -> Labels:
        targets = split.given.get("targets", np.full((len(split), 0), np.nan))
        return Values.of(targets)

    def cell_writer(self, split: Split, classes: Sequence[str], first_label: int) -> CellWriter:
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
