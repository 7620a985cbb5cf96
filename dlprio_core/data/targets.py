"""A regression's targets: as text, and as landmarks on an image."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from dlprio_core.core.arrays import FloatArray

MOST_NUMBERED_CLASSES = 20
NO_VALUE = ("", "na", "n/a", "nan", "null", "none")
_FAILED_NUMBER = re.compile(r"|nan|n/a|#[\w/]+[!?]?|[+-]?inf(inity)?", re.IGNORECASE)
_INTERVAL = re.compile(r"\([^,]+,[^,]+\]|\[[^,]+,[^,]+\)")
_FORMS = {
    mark: re.compile(
        rf"[+-]?(\d+|[1-9]\d{{0,2}}([{group}\s']\d{{3}})+)([{mark}]\d+)?([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
"""How a number may be written, by its decimal mark."""


def spell(values: Iterable[float], digits: int | None = None) -> str:
    """ "2.5" or "[2.5, 7]", which is JSON. Without `digits`, it reads back exactly."""
    rounded = (float(f"{value:.{digits}g}") if digits else float(value) for value in values)
    parts = [repr(value).removesuffix(".0") for value in rounded]
    return parts[0] if len(parts) == 1 else f"[{', '.join(parts)}]"


def parse(text: str) -> list[float] | None:
    """The finite numbers in a cell, or None if it holds anything else."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    try:
        values = [float(part) for part in re.split(r"[\s,;\[\]()]+", text) if part]
    except ValueError:
        return None
    return values if values and all(map(math.isfinite, values)) else None


def plain_numbers(cells: Sequence[str]) -> list[str]:
    """A column without a spreadsheet's decimal commas, thousands marks and bracketed negatives.

    A cell such as 1,200 follows the rest of its column, and is left alone if that says nothing.
    """
    cells = [re.sub(r"^\(([\d.,]+)\)$", r"-\1", cell) for cell in cells]
    fits = {mark: [bool(form.fullmatch(cell)) for cell in cells] for mark, form in _FORMS.items()}
    only = {m: sum(a > b for a, b in zip(fits[m], fits[o], strict=True)) for m, o in (".,", ",.")}
    if not any(only.values()):
        return cells
    mark = max(only, key=only.__getitem__)
    return [
        re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", ".") if fit else cell
        for cell, fit in zip(cells, fits[mark], strict=True)
    ]


def is_ambiguous(cell: str) -> bool:
    return "," in cell and all(form.fullmatch(cell) for form in _FORMS.values())


def look_like_targets(cells: Sequence[str]) -> bool:
    """Lists of numbers, or numbers that are not all whole; but not a few that keep recurring."""
    filled = [cell for cell in cells if not _FAILED_NUMBER.fullmatch(cell)]
    if any(map(_INTERVAL.fullmatch, filled[:200])):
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
    return fractions and (len(lists) > MOST_NUMBERED_CLASSES or len(lists) == len(filled))


def widened(array: FloatArray) -> FloatArray:
    """float64, in which a float32's 0.1 is still 0.1."""
    narrow = array.dtype.kind == "f" and array.dtype.itemsize < 8
    return (array.astype(str) if narrow else array).astype(np.float64)
