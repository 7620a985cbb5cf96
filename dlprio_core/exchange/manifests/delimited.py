"""Editing CSV and TSV in place, so that other cells keep their quotes, spaces and line ends."""

import re
from collections.abc import Iterator
from pathlib import Path

from dlprio_core.data import tables
from dlprio_core.data.numbers import parse, plain_numbers
from dlprio_core.exchange.manifests.edits import Edits
from dlprio_core.exchange.manifests.encoded import TextFile


def _raw_rows(text: str, table: tables.Cells) -> Iterator[tuple[list[str], str]]:
    """Yield each row's cells as they are written, and its line end, as the reader parts them."""
    delimiter = re.escape(table.delimiter)
    quoted = r'(?: *"(?:[^"]|"")*+"?)?' if table.quoted else ""
    cell = re.compile(rf"({quoted}[^{delimiter}\r\n]*)({delimiter}|\r\n?|\n|\Z)")
    row: list[str] = []
    for found in cell.finditer(text):
        row.append(found[1])
        if found[2] != table.delimiter:
            yield row, found[2]
            row = []


def _has_decimal_commas(table: tables.Cells, column: int) -> bool:
    cells = [row[column].strip() for row in table.rows if column < len(row)]
    pairs = zip(cells, plain_numbers(cells), strict=True)
    return any("," in cell and cell.replace(",", ".") == plain for cell, plain in pairs)


def _written(text: str, old: str, table: tables.Cells) -> str:
    """Return a cell in the old one's place, in quotes if that had them or the text needs them."""
    needs_quotes = any(mark in text for mark in (table.delimiter, '"', "\r", "\n"))
    if table.quoted and (needs_quotes or old.lstrip(" ").startswith('"')):
        text = '"' + text.replace('"', '""') + '"'
    return old[: len(old) - len(old.lstrip(" "))] + text


def edited(path: Path, edits: Edits) -> bytes:
    file, table = TextFile.read(path, edits.encoding), tables.read_cells(path, edits.encoding)
    body = file.text.rstrip("\x1a")
    commas = {c for c in edits.columns if edits.are_values and _has_decimal_commas(table, c)}
    lines = []
    for line, (cells, end) in enumerate(_raw_rows(body, table), start=1):
        if line in edits.dropped:
            continue
        if len(cells) == edits.added and line > edits.header_line and any(cells):
            cells.append("")
        for column, text in edits.of_row(line).items():
            cells += [""] * (column + 1 - len(cells))
            is_decimal = column in commas and len(parse(text) or []) == 1
            safe = text.replace(".", ",") if is_decimal else tables.protect(text)
            cells[column] = _written(safe, cells[column], table)
        lines.append(table.delimiter.join(cells) + end)
    return file.with_text("".join(lines) + file.text[len(body) :])
