"""Editing a Parquet table, whose other columns keep their values and types."""

import io
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dlprio_core.core.errors import DlprioError
from dlprio_core.data.formats.parquet import class_names, read_table
from dlprio_core.exchange.manifests.edits import Edits, like


def _with_names(table: pa.Table, column: str, names: list[str]) -> pa.Table:
    """Give a numbered column other class names, in Hugging Face's metadata."""
    said = json.loads(table.schema.metadata[b"huggingface"])
    said["info"]["features"][column]["names"] = names
    return table.replace_schema_metadata(table.schema.metadata | {b"huggingface": json.dumps(said)})


def edited(path: Path, edits: Edits) -> bytes:
    if path.is_file() and not (edits.columns or edits.dropped):
        return path.read_bytes()
    table, buffer = read_table(path), io.BytesIO()
    if edits.added is not None:
        table = table.append_column(edits.header[edits.added], pa.nulls(len(table), pa.string()))
    for column in edits.columns:
        field, values = table.field(column), table.column(column).to_pylist()
        declared = class_names(table).get(field.name, [])
        numbers = {name: n for n, name in enumerate(declared) if pa.types.is_integer(field.type)}
        example = edits.example_of(values)
        for line, cells in edits.cells.items():
            if column in cells and numbers:
                values[line - 1] = numbers.setdefault(cells[column], len(numbers))
            elif column in cells:
                values[line - 1] = like(cells[column], example)
        if len(numbers) > len(declared):
            table = _with_names(table, field.name, list(numbers))
        try:
            if edits.are_lists and column == edits.added:
                field = field.with_type(pa.array(values).type)
            nested = field.type if pa.types.is_nested(field.type) else None
            table = table.set_column(column, field, pa.array(values, nested).cast(field.type))
        except pa.ArrowException:
            raise DlprioError(
                f'{path}: the column "{field.name}" cannot hold the new labels. Export as csv.'
            ) from None
    kept = [line not in edits.dropped for line in range(1, len(table) + 1)]
    pq.write_table(table.filter(kept), buffer)
    return buffer.getvalue()
