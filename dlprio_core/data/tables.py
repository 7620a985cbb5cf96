"""CSV as people and spreadsheets write it, and as a spreadsheet can safely open it."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from dlprio_core.errors import DlprioError

SUFFIXES = (".csv", ".tsv", ".txt")
DELIMITERS = ",;\t|"
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


def protect(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. `unprotect` undoes it."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unprotect(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and protect(cell[1:]) == cell else cell


def to_csv(header: Iterable[str], rows: Iterable[Iterable[object]], newline: str = "\r\n") -> str:
    """None and NaN become empty cells."""

    def cell(value: object) -> object:
        if isinstance(value, str):
            return protect(value)
        return "" if value is None or value != value else value

    out = io.StringIO()
    writer = csv.writer(out, lineterminator=newline)
    writer.writerow(header)
    writer.writerows([cell(value) for value in row] for row in rows)
    return out.getvalue()


def _decode(content: bytes, path: Path) -> str:
    try:
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return content.decode("utf-16")
        if content[:200].count(0) > len(content[:200]) // 4:
            return content.decode("utf-16-be" if content[0] == 0 else "utf-16-le")
        try:
            return content.decode("utf-8-sig")
        except UnicodeDecodeError:
            return content.decode("cp1252")
    except UnicodeDecodeError:
        raise DlprioError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8."
        ) from None


def _rows(text: str, delimiter: str) -> Iterable[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _delimiter(text: str) -> str:
    """The one that splits most of the first rows into the same number of cells."""

    def agreement(delimiter: str) -> tuple[int, int]:
        rows = [row for row in islice(_rows(text, delimiter), 100) if any(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        return (count, width) if 2 * count >= len(rows) else (0, 0)

    return max(DELIMITERS, key=agreement)


def read_rows(path: Path) -> list[tuple[int, Sequence[str]]]:
    """The rows that are not blank, each with its number. Every cell stays text."""
    text = _decode(path.read_bytes(), path).rstrip("\x1a").replace("\0", "")
    try:
        hint = re.match(r"sep=(.)\s*\n", text)
        rows = enumerate(_rows(text, hint[1] if hint else _delimiter(text)), start=1)
        return [
            (line, [unprotect(cell.strip()) for cell in row])
            for line, row in rows
            if any(cell.strip() for cell in row) and not (hint and line == 1)
        ]
    except csv.Error as error:
        raise DlprioError(f"{path} is not valid CSV ({error}). Check its quotes.") from None
