"""CSV as people and spreadsheets write it, and as a spreadsheet can safely open it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from dlprio_core.core.errors import DlprioError
from dlprio_core.data import workbooks
from dlprio_core.data.decoding import code_page_notices, read_text

SUFFIXES = (".csv", ".tsv", ".txt", *workbooks.SUFFIXES)
DELIMITERS = ",;\t|"
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_FENCE = re.compile(r"```\w*")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")
Rows = list[tuple[int, Sequence[str]]]
"""A table's rows, each with its number."""


class Cells(NamedTuple):
    rows: list[list[str]]
    delimiter: str
    quoted: bool
    """Quotes enclose cells, and are not part of the text."""


def protect(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. `unprotect` undoes it."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unprotect(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and protect(cell[1:]) == cell else cell


def to_csv(header: Iterable[str], rows: Iterable[Iterable[object]], newline: str = "\r\n") -> str:
    """Write a table as CSV, in which None and NaN become empty cells."""

    def cell(value: object) -> object:
        if isinstance(value, str):
            return protect(value)
        return "" if value is None or value != value else value

    out = io.StringIO()
    writer = csv.writer(out, lineterminator=newline)
    writer.writerow(header)
    writer.writerows([cell(value) for value in row] for row in rows)
    return out.getvalue()


def _rows(text: str, delimiter: str, **options: Any) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **options)


def _checked_rows(text: str, delimiter: str, path: Path) -> Cells:
    """Split the text into cells, so that no stray quote swallows the rows below it."""
    sound: list[list[str]] = []
    with suppress(csv.Error):
        sound.extend(_rows(text, delimiter, strict=True))
        swallowed = any("\n" in cell and "\t" in cell for row in sound for cell in row)
        if delimiter != "\t" or not swallowed:
            return Cells(sound, delimiter, quoted=True)
        bare = [row for row in _rows(text, delimiter, quoting=csv.QUOTE_NONE) if row]
        if len({len(row) for row in bare}) > 1:  # so its quotes are meant
            return Cells(sound, delimiter, quoted=True)
    if delimiter == "\t":  # tab-separated text is often written with no quoting at all
        return Cells(list(_rows(text, delimiter, quoting=csv.QUOTE_NONE)), delimiter, quoted=False)
    rows = list(_rows(text, delimiter))
    for line, row in enumerate(rows[len(sound) :], start=len(sound) + 1):
        if any("\n" in cell for cell in row):
            raise DlprioError(f"{path}, row {line}: a quote is opened and never closed.")
    return Cells(rows, delimiter, quoted=True)


def _delimiter(text: str, path: Path) -> str:
    """Choose the one that splits most of the first rows into the same number of cells."""

    def agreement(delimiter: str) -> tuple[int, bool, int]:
        rows = [row for row in islice(_rows(text, delimiter), 100) if any(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        rare = delimiter == "\t" or (delimiter != "," and path.suffix.lower() == ".txt")  # in prose
        return (count, rare, width) if count and 2 * count >= len(rows) else (0, False, 0)

    return max(DELIMITERS, key=agreement)


def read_cells(path: Path, encoding: str = "") -> Cells:
    """Return every row, blank ones too, and how they are written."""
    text = read_text(path, encoding)
    try:
        hint = re.match(r"sep=(.)\s*\n", text)
        delimiter = hint[1] if hint else _delimiter(text, path)
        return _checked_rows(text, delimiter, path)
    except csv.Error as error:
        raise DlprioError(f"{path} is not valid CSV ({error}). Check its quotes.") from None


def notices(path: Path, encoding: str = "", sheet: str = "") -> list[str]:
    """Say what had to be guessed to read a table: its sheet, or its code page."""
    if path.suffix.lower() in workbooks.SUFFIXES:
        return [] if sheet else workbooks.sheet_notices(path)
    return code_page_notices(path, encoding)


def read_rows(path: Path, encoding: str = "", sheet: str = "") -> Rows:
    """Return the rows that are not blank, each with its number. Every cell stays text."""
    if path.suffix.lower() in workbooks.SUFFIXES:
        rows = workbooks.read_sheet(path, sheet)
    else:
        written = enumerate(read_cells(path, encoding).rows, start=1)
        rows = [(line, [unprotect(cell.strip()) for cell in row]) for line, row in written]
    return [
        (line, row)
        for line, row in rows
        if any(row)
        and not (line == 1 and re.fullmatch("sep=.?", "".join(row)))
        and not (len(row) == 1 and _FENCE.fullmatch(row[0]))
    ]
