"""Numbers as text, in the many ways that spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from dlprio_core.core.arrays import FloatArray

NO_VALUE = ("", "na", "n/a", "nan", "null", "none")
_FORMS = {
    mark: re.compile(
        rf"[+-]?(\d+|[1-9]\d{{0,2}}([{group}\s']\d{{3}})+)([{mark}]\d+)?([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
"""How a number may be written, by its decimal mark."""


def spell(values: Iterable[float], digits: int | None = None) -> str:
    """Write numbers as JSON: "2.5" or "[2.5, 7]". Without `digits`, they read back exactly."""
    rounded = (float(f"{value:.{digits}g}") if digits else float(value) for value in values)
    parts = [repr(value).removesuffix(".0") for value in rounded]
    return parts[0] if len(parts) == 1 else f"[{', '.join(parts)}]"


def parse(text: str) -> list[float] | None:
    """Return the finite numbers in a cell, or None if it holds anything else."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    try:
        values = [float(part) for part in re.split(r"[\s,;\[\]()]+", text) if part]
    except ValueError:
        return None
    return values if values and all(map(math.isfinite, values)) else None


def plain_numbers(cells: Sequence[str]) -> list[str]:
    """Rid a column of a spreadsheet's decimal commas, thousands marks and negatives like (5) or 5-.

    A cell such as 1,200 follows the rest of its column, and is left alone if that says nothing.
    """
    cells = [re.sub(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", cell) for cell in cells]
    fits = {mark: [bool(form.fullmatch(cell)) for cell in cells] for mark, form in _FORMS.items()}
    if fits["."] == fits[","]:
        return cells
    mark = max(fits, key=lambda mark: sum(fits[mark]))
    return [
        re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", ".") if fit else cell
        for cell, fit in zip(cells, fits[mark], strict=True)
    ]


def is_ambiguous(cell: str) -> bool:
    return "," in cell and all(form.fullmatch(cell) for form in _FORMS.values())


def is_numeric(cells: Sequence[str]) -> bool:
    """Return whether most of a column's first cells hold numbers, where they hold anything."""
    sample = [cell for cell in cells[:200] if cell.casefold() not in NO_VALUE]
    return 2 * sum(parse(cell) is not None for cell in sample) > len(sample)


def widened(array: FloatArray) -> FloatArray:
    """Convert to float64, in which a float32's 0.1 is still 0.1."""
    narrow = array.dtype.kind == "f" and array.dtype.itemsize < 8
    return (array.astype(str) if narrow else array).astype(np.float64)
