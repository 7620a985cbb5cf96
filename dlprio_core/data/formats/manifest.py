"""A CSV table or a workbook: one row per file or text, with an optional label and id."""

import re
from pathlib import Path
from statistics import median_high

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data import columns, other_tasks, records, tables
from dlprio_core.data.columns import Table
from dlprio_core.data.decoding import read_text
from dlprio_core.data.formats import lines
from dlprio_core.data.limits import CELL_BYTES, Allowance
from dlprio_core.data.numbers import NO_VALUE, is_numeric, parse, plain_numbers
from dlprio_core.data.source import Format, Source, has_suffix
from dlprio_core.data.tables import Rows

_TOTAL = re.compile(
    r"((grand |sub)?totals?|totale|totaal|sum|summe|gesamt|average|mean|count"
    r"|итого|всего|合计|合計|总计)"
    r"[\s:]*[\d.,]*( (rows|items))?",
    re.IGNORECASE,
)


def _above_files(rows: Rows, first: int) -> int | None:
    """Return the header's place: the last row above the first file. Rows above it are titles."""
    named = [i for i, (_, row) in enumerate(rows[:first][:20]) if any(map(columns.is_known, row))]
    if named:
        return named[-1]
    wide = first and sum(map(bool, rows[first - 1][1])) >= sum(map(bool, rows[first][1]))
    return first - 1 if wide else None


def _recurring(rows: Rows, first: int) -> list[bool]:
    """Return whether each cell of that row comes again in its column."""
    head, below = rows[first][1], [row for _, row in rows[first + 1 : first + 200]]
    return [any(row != head and row[i : i + 1] == [c] for row in below) for i, c in enumerate(head)]


def _is_value(cell: str, recurs: bool) -> bool:
    sentence = cell.count(" ") > 3 or cell.endswith((*".!?", "\N{IDEOGRAPHIC FULL STOP}"))
    return bool((cell and recurs) or parse(cell) or sentence)


def _above_texts(rows: Rows, first: int) -> int | None:
    """Take the first full row for the header, unless it is like the rows below."""
    head, recurs = rows[first][1], _recurring(rows, first)
    if any(len(c) > 1 and columns.is_known(c) and not r for c, r in zip(head, recurs, strict=True)):
        return first
    if list(head[-2:]) in (["0", "1"], [str(len(head) - 2), str(len(head) - 1)]) and len(head) > 1:
        return first  # the numbers of the classes, above their probabilities
    if any(map(_is_value, head, recurs)):
        return None
    return first if len(head) > 1 or (head[0].isascii() and " " not in head[0]) else None


def _under_headings(rows: Rows, first: int) -> int:
    """Skip a row of merged cells that only groups the columns, which the next row names."""
    above, below = rows[first][1], rows[first + 1][1] if first + 1 < len(rows) else []
    grouping = sum(map(bool, above)) < sum(map(bool, below))
    grouping = grouping or not any(map(columns.is_known, above))
    named = sum(len(cell) > 1 and columns.is_known(cell) for cell in below)
    if not grouping or named <= max(1, sum(map(columns.is_known, above))):
        return first
    return first if any(map(_is_value, below, _recurring(rows, first + 1))) else first + 1


def _header_and_body(rows: Rows) -> tuple[list[str] | None, Rows]:
    with_file = [i for i, (_, row) in enumerate(rows[:200]) if any(map(records.names_file, row))]
    if with_file and 4 * len(with_file) >= len(rows[:200]) - 20:
        first = with_file[0]
        header = _above_files(rows, first)
    else:
        filled = [sum(map(bool, row)) for _, row in rows[:200]]
        known = [i for i, (_, row) in enumerate(rows[:20]) if all(map(columns.is_known, row))]
        usual = min(2, median_high(filled))
        first = min([*known[:1], next(i for i, count in enumerate(filled) if count >= usual)])
        header = _above_texts(rows, _under_headings(rows, first))
    return (None, rows[first:]) if header is None else (list(rows[header][1]), rows[header + 1 :])


def _rows(path: Path, settings: Reading) -> Rows:
    suffix, rows = path.suffix.lower(), None
    if suffix in (".txt", ".tsv", *other_tasks.CONLL_SUFFIXES):
        text = re.split(r"\r\n?|\n", read_text(path, settings.encoding))
        other_tasks.check_conll(path, text)
        rows = lines.as_rows(text) if suffix == ".txt" else None
    return rows or tables.read_rows(path, settings.encoding, settings.sheet)


def _is_total(body: Rows) -> bool:
    """Return whether the last row sums up the others: a word such as Total, and new numbers."""
    above, last = [row for _, row in body[:-1]], body[-1][1]
    filled = [(column, cell) for column, cell in enumerate(last) if cell]
    words = [cell for _, cell in filled if not parse(cell.removesuffix("%"))]
    if not above or not words or not all(map(_TOTAL.fullmatch, words)):
        return False
    recur = {cell: any(cell in row[i : i + 1] for row in above) for i, cell in filled}
    if any(recur.pop(word) for word in set(words)):
        return False
    return not recur or not all(recur.values()) or words[0].casefold().startswith("total")


def _is_units(body: Rows) -> bool:
    """Return whether the first row has only dashes, or words above columns of numbers."""
    below = [row for _, row in body[1:200]]
    filled = [(column, cell) for column, cell in enumerate(body[0][1]) if cell]
    return bool(below) and all(
        not cell.strip("-")
        or (
            not parse(cell)
            and cell.casefold() not in NO_VALUE
            and is_numeric(plain_numbers([v for row in below for v in row[column : column + 1]]))
        )
        for column, cell in filled
    )


def _pop_summaries(body: Rows) -> list[str]:
    """Take a row of units and any rows of totals out of the body. Returns a notice for each."""
    notices = []
    if body and _is_units(body):
        notices.append(f"Row {body.pop(0)[0]} gives units, and is skipped.")
    while body and _is_total(body):
        line, row = body.pop()
        notices.append(f'Row {line}, "{next(filter(None, row))}", sums up others, and is skipped.')
    return notices


def _read(path: Path, settings: Reading) -> Source:
    rows = _rows(path, settings)
    found, body = _header_and_body(rows) if rows else (None, [])
    if not body:
        raise DlprioError(f"{path} holds no items.")
    usual = median_high(len(row) for _, row in body)
    header = found or [f"column {i + 1}" for i in range(usual)]
    body = [(line, row) for line, row in body if list(row) != header]
    skipped = _pop_summaries(body) if rows[0][0] and len(header) > 1 else []
    for line, row in body:
        if any(row[len(header) :]):
            raise DlprioError(
                f"{path}, row {line} has {len(row)} cells, but the table has {len(header)} "
                "columns. Put quotes around a value that holds the separator."
            )
    Allowance(path, "remove its empty columns").spend(CELL_BYTES * len(header) * len(body))
    cells = [[row[i] if i < len(row) else "" for _, row in body] for i in range(len(header))]
    table = Table(path, header, cells, [line for line, _ in body])
    source = records.to_source(table, settings)
    for notice in skipped:
        source.note(notice)
    source.layout["header_line"] = next((n for n, row in rows if list(row) == found), 0)
    source.layout["lines"] = rows[0][0] == 0  # one text per line, with no columns to write back
    return source


def read(path: Path, settings: Reading) -> Source:
    source = _read(path, settings)
    for notice in tables.notices(path, settings.encoding, settings.sheet):
        source.note(notice)
    return source


def _files(path: Path, settings: Reading) -> list[Path]:
    return [path, *map(Path, _read(path, settings).paths)]


FORMAT = Format("table", has_suffix(*tables.SUFFIXES, *other_tasks.CONLL_SUFFIXES), read, _files)
