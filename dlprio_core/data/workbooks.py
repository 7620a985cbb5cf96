"""Excel workbooks, as tables of text."""

import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data.limits import CELL_BYTES, Allowance, check_size

SUFFIXES = (".xlsx", ".xlsm")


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


def first_sheet(workbook: Any) -> Any:
    """Return the first that is visible and holds anything."""
    shown = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    filled = (s for s in shown if any(v is not None for row in s.values for v in row))
    return next(filled, workbook.worksheets[0])


def _text(cell: Any) -> str:
    """Return a cell as it shows: a format of 000 turns the number 7 into 007."""
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):
        return f"{value:0{len(cell.number_format)}}"
    return str(value).strip()


def read_sheet(path: Path) -> list[list[str]]:
    workbook = load(path, read_only=True, data_only=True)
    try:
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some writers state them wrongly
        # A few bytes can name a far cell, or one long text again and again.
        allowance, rows = Allowance(path, "save it as CSV"), []
        for cells in first_sheet(workbook).iter_rows():
            rows.append(row := ["" if cell.value is None else _text(cell) for cell in cells])
            allowance.spend(CELL_BYTES * len(row) + len("".join(row)))
            allowance.check_rows(len(rows))
        return rows
    finally:
        workbook.close()
