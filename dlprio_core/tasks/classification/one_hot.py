"""Labels as a column of 0 and 1 for each class."""

import re
from collections.abc import Sequence

from dlprio_core.core.errors import DlprioError
from dlprio_core.data.classes import BITS, positions, spelling
from dlprio_core.data.columns import Table
from dlprio_core.data.label_format import CellWriter
from dlprio_core.data.other_tasks import MULTI_LABEL, unsupported
from dlprio_core.data.source import Source

ROBOFLOW_TABLE = "_classes.csv"
LEAST_MARKED = 0.9


def class_of(column: str) -> str:
    """Return a column's class, without the prefix that pandas' `get_dummies` gives it."""
    return re.sub(r"^(label|class|category|target)_(?=.)", "", column)


def are_classes(table: Table, flags: list[int]) -> bool:
    """Return whether these columns of 0 and 1 are labels, and not facts that few rows have."""
    if len(flags) < 2:
        return False
    names = [table.header[column] for column in flags]
    if table.path.name == ROBOFLOW_TABLE or all(class_of(name) != name for name in names):
        return True
    rows = zip(*(table.cells[column] for column in flags), strict=True)
    ones = [sum(BITS.get(spelling(cell)) == "1" for cell in row) for row in rows]
    return max(ones) > 1 or ones.count(1) >= LEAST_MARKED * len(ones)


def read(source: Source, table: Table, chosen: list[int]) -> None:
    """Give the source the class whose column holds 1. A row of zeros has no label."""
    names, columns = [class_of(table.header[c]) for c in chosen], table.named(chosen[:12])
    rows = zip(*(table.cells[column] for column in chosen), strict=True)
    marked = [
        [name for name, cell in zip(names, row, strict=True) if BITS.get(spelling(cell)) == "1"]
        for row in rows
    ]
    crowded = next((row for row, some in enumerate(marked) if len(some) > 1), None)
    if crowded is not None:
        found = f"{table.where(crowded)} holds several labels, as 1s among {columns}"
        advice = "To use one column, or none, set label_column (--label-column)."
        source.label_refusal = unsupported(found, MULTI_LABEL, advice)
    source.labels, source.label_kind = [some[0] if some else None for some in marked], "names"
    source.layout["label_columns"] = chosen
    spelt = {BITS.get(spelling(cell)): cell for column in chosen for cell in table.cells[column]}
    source.layout["bits"] = [spelt.get(bit, bit) for bit in "01"]
    if not source.guessed_column:
        source.classes = source.classes or names
        source.note(f"Labels are read from the 1s in {columns}.", "labels")


def writer(columns: Sequence[str], classes: Sequence[str], bits: Sequence[str]) -> CellWriter:
    """Return what turns a class into a cell for each column. `bits` are the table's 0 and 1."""
    names = list(map(class_of, columns))
    own = {classes[position]: name for name, position in positions(names, classes).items()}

    def write(label: str) -> list[str]:
        if label not in own:
            raise DlprioError(f'The table has no column for "{label}". Add one, or export as csv.')
        return [bits[name == own[label]] for name in names]

    return write
