"""Excel workbooks, as tables of text."""

import re
import warnings
import zipfile
from collections.abc import Iterable
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data.columns import is_known
from dlprio_core.data.limits import CELL_BYTES, Allowance, check_size

SUFFIXES = (".xlsx", ".xlsm")
TITLE_ROWS, COUNTED_ROWS = 20, 200


def load(path: Path, **options: bool) -> Any:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as zipped:
            check_size(path, sum(part.file_size for part in zipped.infolist()), 0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions that we do not read
            return openpyxl.load_workbook(path, **options)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise DlprioError(
            f"{path} is damaged, has a password, or is not a workbook ({describe(error)})."
        ) from None


def _filled_sheets(workbook: Any) -> list[Any]:
    """Return those that are visible and hold anything."""
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # some writers state them wrongly
    shown = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    return [sheet for sheet in shown if any(v is not None for row in sheet.values for v in row)]


def _has_header(sheet: Any) -> bool:
    top = islice(sheet.values, TITLE_ROWS)
    return any(sum(isinstance(v, str) and is_known(v) for v in row) > 1 for row in top)


def _length(sheet: Any) -> int:
    return sum(any(row) for row in islice(sheet.values, COUNTED_ROWS))


def _titles(sheets: Iterable[Any]) -> str:
    return ", ".join(f'"{sheet.title}"' for sheet in sheets)


def table_sheet(workbook: Any, name: str, path: Path) -> Any:
    """Return the sheet of that name or number; else the first, unless another is more a table."""
    sheets = workbook.worksheets
    first, *others = _filled_sheets(workbook) or sheets[:1]
    if name:
        numbered = {str(number): sheet for number, sheet in enumerate(sheets, start=1)}
        found = (numbered | {sheet.title.casefold(): sheet for sheet in sheets}).get(
            name.casefold()
        )
        if found is None:
            raise DlprioError(
                f'{path} has no sheet "{name}". Set sheet (--sheet) to one of {_titles(sheets)}.'
            )
        return found
    is_doubtful = any(_has_header(other) or _length(other) > _length(first) for other in others)
    if is_doubtful and not _has_header(first):
        raise DlprioError(
            f"{path} has the sheets {_titles([first, *others])}, and the first may not be the "
            "table. Set sheet (--sheet) to the one that is, or save that one alone."
        )
    return first


def sheet_notices(path: Path) -> list[str]:
    """Return a notice that names the sheets, if the first of several is read."""
    with closing(load(path, read_only=True, data_only=True)) as workbook:
        sheets = _filled_sheets(workbook)
    if len(sheets) < 2:
        return []
    return [
        f"The sheet {_titles(sheets[:1])} of {path.name} is read. For {_titles(sheets[1:])}, "
        "set sheet (--sheet)."
    ]


def _text(cell: Any) -> str:
    """Return a cell as it shows: a format of 000 turns the number 7 into 007."""
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):
        return f"{value:0{len(cell.number_format)}}"
    return str(value).strip()


def read_sheet(path: Path, name: str = "") -> list[list[str]]:
    with closing(load(path, read_only=True, data_only=True)) as workbook:
        # A few bytes can name a far cell, or one long text again and again.
        allowance, rows = Allowance(path, "save it as CSV"), []
        for cells in table_sheet(workbook, name, path).iter_rows():
            rows.append(row := ["" if cell.value is None else _text(cell) for cell in cells])
            allowance.spend(CELL_BYTES * len(row) + len("".join(row)))
            allowance.check_rows(len(rows))
        return rows
