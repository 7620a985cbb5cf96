"""Telling a table's targets from classes that happen to be numbers, and reading them."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data.classes import are_bits
from dlprio_core.data.columns import COORDINATE, NO_COLUMN, Table, repeats
from dlprio_core.data.numbers import NO_VALUE, is_ambiguous, is_numeric, parse, plain_numbers
from dlprio_core.data.several_labels import first_with_several

MOST_NUMBERED_CLASSES = 20
_FAILED_NUMBER = re.compile(r"|nan|n/a|#[\w/]+[!?]?|[+-]?inf(inity)?", re.IGNORECASE)
_INTERVAL = re.compile(r"\([^,]+,[^,]+\]|\[[^,]+,[^,]+\)")


def _resemble_targets(cells: Sequence[str]) -> bool:
    """Recognise lists of numbers, or numbers not all whole; but not a few that keep recurring."""
    filled = [cell for cell in cells if not _FAILED_NUMBER.fullmatch(cell)]
    if any(map(_INTERVAL.fullmatch, filled[:200])) or first_with_several(filled):
        return False
    stated = [cell for cell in filled if cell.casefold() not in NO_VALUE]
    if len(filled) - len(stated) == 1:  # "none" may be a class, but hardly of one item
        filled = stated
    parsed = [parse(cell) for cell in plain_numbers(list(dict.fromkeys(filled))[:200])]
    lists = [values for values in parsed if values]
    if len(lists) < 0.9 * len(parsed) or all(value in (0, 1) for row in lists for value in row):
        return False
    fractions = any(not value.is_integer() for row in lists for value in row)
    if len({len(row) for row in lists}) == 1 and len(lists[0]) > 1:
        return len(lists) > MOST_NUMBERED_CLASSES or 2 * len(lists) > len(filled)
    return fractions and (len(lists) > MOST_NUMBERED_CLASSES or len(parsed) == len(filled))


def target_columns(table: Table, spare: list[int], settings: Reading) -> list[int]:
    """Return the columns of targets. Unless the task was chosen, they must be plainly so."""
    if settings.label_column == NO_COLUMN:
        return []
    wanted = settings.task != "auto"
    chosen = table.listed("label", settings.label_column)
    if not chosen:
        usual = table.column("label")
        numeric = [column for column in spare if is_numeric(table.cells[column])]
        points = [column for column in numeric if COORDINATE.fullmatch(table.header[column])]
        has_classes = any(c not in numeric and repeats(table.cells[c]) for c in spare)
        if len(points) > 1 and (wanted or (usual in (None, *points) and not has_classes)):
            return points
        if usual is not None:
            chosen = [usual]
        elif wanted or len(spare) == 1:
            chosen = numeric
    are_several = len(chosen) > 1 and not all(are_bits(table.cells[c]) for c in chosen)
    if wanted or are_several or any(_resemble_targets(table.cells[c]) for c in chosen):
        return chosen
    return []


def read_targets(table: Table, chosen: list[int]) -> FloatArray:
    rows: dict[int, list[float]] = {}
    plain = [plain_numbers(table.cells[column]) for column in chosen]
    for row, cells in enumerate(zip(*plain, strict=True)):
        if any(cell.casefold() in NO_VALUE for cell in cells):
            continue
        for cell in cells:
            if is_ambiguous(cell):
                raise DlprioError(
                    f'{table.where(row)}: the comma in "{cell}" may mark decimals or thousands. '
                    "Write the targets with a decimal point, and no other marks."
                )
            if (values := parse(cell)) is None:
                raise DlprioError(f'{table.where(row)}: the target "{cell}" is not a number.')
            rows.setdefault(row, []).extend(values)
    width = max(Counter(map(len, rows.values())).items(), key=lambda w: w[1], default=(1, 0))[0]
    array = np.full((len(table.cells[0]), width), np.nan)
    for row, values in rows.items():
        if len(values) != width:
            raise DlprioError(
                f"{table.where(row)} has {len(values)} targets, but most rows have {width}."
            )
        array[row] = values
    return array
