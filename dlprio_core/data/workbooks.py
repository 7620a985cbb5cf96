"""Excel workbooks, as tables of text."""

import math
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing
from itertools import takewhile
from pathlib import Path
from typing import Any

from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data.columns import is_known
from dlprio_core.data.limits import CELL_BYTES, Allowance, check_size

SUFFIXES = (".xlsx", ".xlsm")
TITLE_ROWS, COUNTED_ROWS = 20, 200


def _opened(path: Path) -> AbstractContextManager[Any]:
    """Open a workbook to read its cells' values, a row at a time."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as zipped:
            check_size(path, sum(part.file_size for part in zipped.infolist()), 0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions that we do not read
            return closing(openpyxl.load_workbook(path, read_only=True, data_only=True))
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise DlprioError(
            f"{path} is damaged, has a password, or is not a workbook ({describe(error)})."
        ) from None


def _stored_rows(sheet: Any) -> Iterator[tuple[int, list[dict[str, Any]]]]:
    """Yield the number and the cells of each row that the file holds.

    openpyxl's public readers make up every row and cell before a far one, even if it is empty.
    """
    from openpyxl.worksheet._reader import WorkSheetParser

    book = sheet.parent
    dates = {"date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
    with sheet._get_source() as source:
        yield from WorkSheetParser(source, sheet._shared_strings, True, book.epoch, **dates).parse()


def _values(sheet: Any, last: float = math.inf) -> Iterator[list[Any]]:
    """Yield the values in each row, as far as row `last`."""
    for _, cells in takewhile(lambda row: row[0] <= last, _stored_rows(sheet)):
        yield [cell["value"] for cell in cells if cell["value"] is not None]


def _filled_sheets(workbook: Any) -> list[Any]:
    """Return those that are visible and hold anything."""
    shown = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    return [sheet for sheet in shown if any(_values(sheet))]


def _has_header(sheet: Any) -> bool:
    top = _values(sheet, TITLE_ROWS)
    return any(sum(isinstance(v, str) and is_known(v) for v in row) > 1 for row in top)


def _length(sheet: Any) -> int:
    return sum(map(any, _values(sheet, COUNTED_ROWS)))


def _titles(sheets: Iterable[Any]) -> str:
    return ", ".join(f'"{sheet.title}"' for sheet in sheets)


def _table_sheet(workbook: Any, name: str, path: Path) -> Any:
    """Return the sheet of that name or number; else the first, unless another is more a table."""
    sheets = workbook.worksheets
    first, *others = _filled_sheets(workbook) or sheets[:1]
    if name:
        called = {str(number): sheet for number, sheet in enumerate(sheets, start=1)}
        called |= {sheet.title.casefold(): sheet for sheet in sheets}
        if name.casefold() not in called:
            raise DlprioError(
                f'{path} has no sheet "{name}". Set sheet (--sheet) to one of {_titles(sheets)}.'
            )
        return called[name.casefold()]
    is_doubtful = any(_has_header(other) or _length(other) > _length(first) for other in others)
    if is_doubtful and not _has_header(first):
        raise DlprioError(
            f"{path} has the sheets {_titles([first, *others])}, and the first may not be the "
            "table. Set sheet (--sheet) to the one that is, or save that one alone."
        )
    return first


def sheet_part(path: Path, name: str) -> str:
    """Return where in the workbook's zip the sheet lies that is read as the table."""
    with _opened(path) as workbook:
        return str(_table_sheet(workbook, name, path)._worksheet_path)


def sheet_notices(path: Path) -> list[str]:
    """Return a notice that names the sheets, if the first of several is read."""
    with _opened(path) as workbook:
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


def read_sheet(path: Path, name: str = "") -> list[tuple[int, list[str]]]:
    """Return the rows that hold text, with their numbers, as far as the last column that does."""
    from openpyxl.cell.read_only import ReadOnlyCell

    # A few bytes can name a far cell, or one long text again and again.
    allowance, filled = Allowance(path, "save it as CSV"), []
    with _opened(path) as workbook:
        sheet = _table_sheet(workbook, name, path)
        for line, cells in _stored_rows(sheet):
            valued = (ReadOnlyCell(sheet, **cell) for cell in cells if cell["value"] is not None)
            if texts := {cell.column: text for cell in valued if (text := _text(cell))}:
                filled.append((line, max(cell["column"] for cell in cells), texts))
                allowance.spend(sum(map(len, texts.values())))
                allowance.check_rows(len(filled))
    width = max((max(texts) for _, _, texts in filled), default=0)
    allowance.spend(CELL_BYTES * sum(min(last, width) for _, last, _ in filled))
    return [
        (line, [texts.get(column, "") for column in range(1, min(last, width) + 1)])
        for line, last, texts in filled
    ]
