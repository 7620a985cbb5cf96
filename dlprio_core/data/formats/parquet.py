"""Parquet, in Hugging Face's layout or with a column of encoded files, paths or text."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.core.settings import Reading
from dlprio_core.data import json_text, modalities, records
from dlprio_core.data.columns import Table
from dlprio_core.data.formats.parquet_sizes import check_shards
from dlprio_core.data.modalities.contents import Packed
from dlprio_core.data.source import Format, Source, row_numbers

SUFFIXES = (".parquet", ".pq")


def _shards(path: Path) -> list[Path]:
    files = sorted(path.glob("*.parquet")) if path.is_dir() else [path]
    return [file for file in files if file == path or not file.name.startswith(".")]


def read_table(path: Path) -> pa.Table:
    shards = _shards(path)
    groups = {shard.name.split("-")[0].removesuffix(".parquet") for shard in shards}
    if len(groups & {"train", "test", "validation"}) > 1:
        raise DlprioError(f"{path} holds several splits ({', '.join(sorted(groups))}). Give one.")
    try:
        check_shards(path, shards)
        return pa.concat_tables([pq.ParquetFile(shard).read() for shard in shards])
    except (pa.ArrowException, OSError) as error:
        raise DlprioError(f"{path} cannot be read as Parquet ({describe(error)}).") from None


def _is_bytes(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _is_embedded(kind: pa.DataType) -> bool:
    return _is_bytes(kind) or (pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0)


def features_of(table: pa.Table) -> dict[str, Any]:
    """Return what Hugging Face's metadata says of each column."""
    text, where = (table.schema.metadata or {}).get(b"huggingface", b"{}"), "The Parquet metadata"
    try:
        return dict(json_text.parse(text.decode(), where).get("info", {}).get("features", {}))
    except (ValueError, TypeError, AttributeError):
        raise DlprioError(
            f'{where} under "huggingface" is damaged. Write the file again.'
        ) from None


def _text_cells(column: pa.ChunkedArray) -> list[str]:
    """Return a column as text, in which an embedded file stands as its path."""
    if _is_bytes(column.type):
        return [""] * len(column)
    if _is_embedded(column.type):
        return [(cell or {}).get("path") or "" for cell in column.to_pylist()]
    return [records.as_cell(value) for value in column.to_pylist()]


def _embedded(table: pa.Table, text: Table, chosen: str) -> tuple[Source, list[int]] | None:
    """Return the source and its column, if the inputs' own bytes are in the table."""
    candidates = [i for i, kind in enumerate(table.schema.types) if _is_embedded(kind)]
    named = text.listed("input", chosen)
    usual = named[0] if named else text.column("input")
    if not candidates or (named and usual not in candidates):
        return None
    column = candidates[0] if usual is None or usual not in candidates else usual
    values = table.column(column).to_pylist()
    contents = [(v.get("bytes") if isinstance(v, dict) else v) or b"" for v in values]
    if not any(contents):
        return None
    names, head = text.cells[column], next(filter(None, contents))
    is_audio = head.startswith((b"fLaC", b"OggS", b"ID3")) or head[8:12] == b"WAVE"
    kind = modalities.commonest(names) or modalities.MODALITIES["audio" if is_audio else "image"]
    ids = names if all(names) and len(set(names)) == len(names) else row_numbers(len(names))
    return Source(ids, [None] * len(ids), inputs=kind(Packed.of(contents))), [column]


def _name_classes(source: Source, names: list[str], path: Path) -> None:
    for row, label in enumerate(source.labels):
        if label is None or not label.removeprefix("-").isdecimal():
            continue
        if not -1 <= int(label) < len(names):
            raise DlprioError(
                f"{path}, row {row + 1}: the label is {label}, but the file names only "
                f"{len(names)} classes."
            )
        source.labels[row] = None if label == "-1" else names[int(label)]
    source.label_kind = "names"


def read(path: Path, settings: Reading) -> Source:
    table = read_table(path)
    if not len(table):
        raise DlprioError(f"{path} holds no items.")
    header, features = table.column_names, features_of(table)
    cells = [_text_cells(column) for column in table.columns]
    text = Table(path, header, cells, list(range(1, len(table) + 1)))
    embedded = _embedded(table, text, settings.input_column)
    source, used = embedded or records.read_inputs(text, settings)
    source.lines = text.lines
    declared = [name for name in header if "names" in features.get(name, {})]
    if len(declared) == 1 and not settings.label_column and text.column("label") is None:
        settings = settings.model_copy(update={"label_column": declared[0]})
    records.read_labels(text, settings, source, used)
    label = source.layout["label_columns"][0] if source.label_kind == "text" else None
    if label is not None and header[label] in declared:
        names = [str(name) for name in features[header[label]]["names"]]
        if source.classes or pa.types.is_integer(table.schema.types[label]):
            _name_classes(source, names, path)
        source.classes = source.classes or names  # columns of scores have an order of their own
    return source


def _files(path: Path, settings: Reading) -> list[Path]:
    shards = _shards(path)
    try:
        if any(map(_is_embedded, pq.read_schema(shards[0]).types)):
            return shards
    except (pa.ArrowException, OSError):
        return shards  # `read` says what is wrong
    return [*shards, *map(Path, read(path, settings).paths)]


def _matches(path: Path) -> bool:
    if path.is_dir():
        return bool(_shards(path)) and not any(
            child.is_dir() and not child.name.startswith(".") for child in path.iterdir()
        )
    return path.suffix.lower() in SUFFIXES


FORMAT = Format("Parquet", _matches, read, _files)
