"""Editing a Parquet table, whose other columns keep their values and types."""

import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dlprio_core.core.errors import DlprioError
from dlprio_core.data.formats.parquet import features_of, read_table
from dlprio_core.exchange.manifests.edits import Edits, example_of, like


def edited(path: Path, edits: Edits) -> bytes:
    table, buffer = read_table(path), io.BytesIO()
    if edits.added is not None:
        table = table.append_column(edits.header[edits.added], pa.nulls(len(table), pa.string()))
    for column in edits.columns:
        field, values = table.field(column), table.column(column).to_pylist()
        declared = features_of(table).get(field.name, {}).get("names", [])
        example = example_of(values)
        for line, cells in edits.cells.items():
            if (text := cells.get(column)) is not None:
                numbered = text in declared and pa.types.is_integer(field.type)
                values[line - 1] = declared.index(text) if numbered else like(text, example)
        try:
            table = table.set_column(column, field, pa.array(values).cast(field.type))
        except pa.ArrowException:
            raise DlprioError(
                f'{path}: the column "{field.name}" cannot hold the new labels. Export as csv.'
            ) from None
    kept = [line not in edits.dropped for line in range(1, len(table) + 1)]
    pq.write_table(table.filter(kept), buffer)
    return buffer.getvalue()
