"""The source's own table again, with its labels corrected and its dropped rows left out."""

import csv
import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dlprio_core.data import tables, workbooks
from dlprio_core.data.formats import jsonl, parquet
from dlprio_core.data.formats.described import metadata_in
from dlprio_core.data.labels import is_index, positions
from dlprio_core.data.targets import parse, spell
from dlprio_core.errors import DlprioError
from dlprio_core.exchange.folders import DROPPED
from dlprio_core.exchange.request import Request


@dataclass(frozen=True)
class Edits:
    """By a row's number: its new cells, one per label column; or that it goes."""

    header: list[str]
    header_line: int
    columns: list[int]
    """One beyond the header, if the table had no labels."""
    cells: dict[int, list[str]]
    dropped: set[int]

    @property
    def names(self) -> list[str]:
        return [[*self.header, "label"][column] for column in self.columns]


def _as_written(request: Request, count: int) -> Callable[[str], list[str]]:
    """From a label to its cells, in the table's own spelling or numbering."""
    workspace, used = request.workspace, request.split.label_names
    if workspace.regression:
        return lambda text: [text] if count == 1 else [spell([v]) for v in parse(text) or []]
    classes, first = workspace.classes, workspace.settings.first_label
    own = {classes[index]: name for name, index in positions(used, classes).items()}
    if used and all(map(is_index, used)) and (first or not any(map(is_index, classes))):
        own = {name: str(index + first) for index, name in enumerate(classes)}
    return lambda name: [own.get(name, name)]


def _edits(request: Request) -> Edits:
    split, items = request.split, request.items()
    header, lines = split.layout["header"], split.items["line"].to_numpy()
    columns = split.layout["label_columns"] or [len(header)]
    rewritten = (items["label"] != items["given_label"]) | ("joined" in split.layout)
    changed, write = items[rewritten & (items["label"] != "")], _as_written(request, len(columns))
    cells = {int(lines[row]): write(label) for row, label in changed["label"].items()}
    dropped = set(lines[items["status"].isin(DROPPED)].tolist())
    return Edits(header, split.layout.get("header_line", 0), columns, cells, dropped)


def _csv(path: Path, edits: Edits) -> bytes:
    (rows, delimiter), content, out = tables.read_cells(path), path.read_bytes(), io.StringIO()
    newline = "\r\n" if "\r\n" in tables.decode_text(content) else "\n"
    writer = csv.writer(out, delimiter=delimiter, lineterminator=newline)
    for line, row in enumerate(rows, start=1):
        cells = [tables.protect(tables.unprotect(cell)) for cell in row]
        new = edits.names if line == edits.header_line else edits.cells.get(line, [])
        for column, text in zip(edits.columns, new, strict=False):
            cells += [""] * (column + 1 - len(cells))
            cells[column] = tables.protect(text)
        if line not in edits.dropped:
            writer.writerow(cells)
    try:
        return out.getvalue().encode(tables.encoding_of(content))
    except UnicodeEncodeError:  # a new label that Windows-1252 cannot hold
        return out.getvalue().encode("utf-8-sig")


def _like(text: str, example: object) -> Any:
    """A cell as the type that its column holds."""
    if isinstance(example, bool):
        return text.casefold() == "true"
    numeric = isinstance(example, int | float | list) and parse(text)
    return json.loads(text) if numeric else text


def _workbook(path: Path, edits: Edits) -> bytes:
    workbook, buffer = workbooks.load(path, keep_vba=path.suffix.lower() == ".xlsm"), io.BytesIO()
    sheet = workbooks.first_sheet(workbook)
    header = {edits.header_line: edits.names} if edits.header_line else {}
    body = list(sheet.iter_rows(min_row=edits.header_line + 1))
    examples = {
        c: next((row[c].value for row in body if c < len(row) and row[c].value is not None), "")
        for c in edits.columns
    }
    for line, texts in (edits.cells | header).items():
        for column, text in zip(edits.columns, texts, strict=True):
            cell = sheet.cell(line, column + 1)
            cell.value = text if line in header else _like(text, examples[column])
            if isinstance(cell.value, str):
                cell.data_type = "s"  # never a formula
    # Formulas and links would not follow rows that move up, so there a dropped row is emptied.
    cells = (cell for other in workbook.worksheets for row in other.iter_rows() for cell in row)
    anchored = sheet.merged_cells or any(cell.data_type == "f" or cell.hyperlink for cell in cells)
    for line in sorted(edits.dropped, reverse=True):
        if not anchored:
            sheet.delete_rows(line)
        for cell in sheet[line] if anchored else ():
            if cell.value is not None:
                cell.value = cell.hyperlink = None
    workbook.save(buffer)
    return buffer.getvalue()


def _json(path: Path, edits: Edits) -> bytes:
    objects = jsonl.read_objects(path)
    for index, name in enumerate(edits.names):
        example = next((item[name] for item in objects.values() if item.get(name) is not None), "")
        for line, texts in edits.cells.items():
            objects[line][name] = _like(texts[index], example)
    kept = [item for line, item in objects.items() if line not in edits.dropped]
    if tables.read_text(path).lstrip().startswith("["):
        return json.dumps(kept, ensure_ascii=False, indent=1).encode()
    return "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in kept).encode()


def _parquet(path: Path, edits: Edits) -> bytes:
    table, buffer = parquet.read_table(path), io.BytesIO()
    if edits.columns == [table.num_columns]:
        table = table.append_column("label", pa.nulls(len(table), pa.string()))
    for index, column in enumerate(edits.columns):
        field, values = table.field(column), table.column(column).to_pylist()
        declared = parquet.features_of(table).get(field.name, {}).get("names", [])
        example = next((value for value in values if value is not None), "")
        for line, texts in edits.cells.items():
            text = texts[index]
            numbered = text in declared and pa.types.is_integer(field.type)
            values[line - 1] = declared.index(text) if numbered else _like(text, example)
        try:
            table = table.set_column(column, field, pa.array(values).cast(field.type))
        except pa.ArrowException:
            raise DlprioError(
                f'{path}: the column "{field.name}" cannot hold the new labels. Export as csv.'
            ) from None
    pq.write_table(
        table.filter([row + 1 not in edits.dropped for row in range(len(table))]), buffer
    )
    return buffer.getvalue()


def corrected(request: Request) -> dict[Path, bytes]:
    split, out = request.split, request.out
    if "header" not in split.layout or split.layout.get("lines"):
        raise DlprioError(f"The {split.name} source is not a table. Export as csv or folder.")
    path = request.workspace.source_path(split.name)
    path = metadata_in(path) or path
    suffix = ".parquet" if path.is_dir() else path.suffix.lower()
    if out.is_dir() or not out.suffix:
        out /= path.with_suffix(suffix).name
    if out.suffix.lower() != suffix:
        raise DlprioError(f"{out} must end in {suffix}, as the source does.")
    writers = dict.fromkeys(workbooks.SUFFIXES, _workbook) | dict.fromkeys(jsonl.SUFFIXES, _json)
    write = _parquet if split.format == "Parquet" else writers.get(suffix, _csv)
    return {out: write(path, _edits(request))}
