"""Parquet, in Hugging Face's layout or with a column of encoded files, paths or text.

A folder that the datasets library saved holds the same tables, in Arrow's own format.
"""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.core.settings import Reading
from dlprio_core.data import json_text, modalities, records
from dlprio_core.data.columns import Table
from dlprio_core.data.formats import saved_dataset
from dlprio_core.data.formats.parquet_sizes import check_shards
from dlprio_core.data.formats.split_names import shard_splits
from dlprio_core.data.formats.walking import children
from dlprio_core.data.modalities.audio import is_audio
from dlprio_core.data.modalities.contents import Packed
from dlprio_core.data.source import Format, Source, row_numbers

SUFFIXES = (".parquet", ".pq")


def _shards(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = (file for suffix in SUFFIXES for file in path.glob(f"*{suffix}"))
    return sorted(file for file in files if not file.name.startswith("."))


def _loosened(table: pa.Table) -> pa.Table:
    """Drop the types that a writer picks by what one shard holds: of blanks, and of categories."""
    for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if column.null_count == len(column):
            table = table.set_column(index, name, pa.nulls(len(column)))
        elif pa.types.is_dictionary(column.type):
            table = table.set_column(index, name, column.cast(column.type.value_type))
    return table


def _joined(shards: list[Path], parts: list[pa.Table]) -> pa.Table:
    """Return the shards as one table, unless their columns mean different things."""
    first = parts[0]
    for shard, part in zip(shards[1:], parts[1:], strict=True):
        if odd := sorted({*part.column_names} ^ {*first.column_names}):
            problem = f'only one has the column "{odd[0]}"'
        elif class_names(part) != class_names(first):
            problem = "they number their classes differently"
        else:
            continue
        raise DlprioError(
            f"{shards[0]} and {shard.name} are not shards of one table: {problem}. Give one "
            "file, or a folder with the shards of one table."
        )
    if all(part.schema == first.schema for part in parts):
        return pa.concat_tables(parts)
    return pa.concat_tables(map(_loosened, parts), promote_options="permissive")


def read_table(path: Path) -> pa.Table:
    if saved_dataset.matches(path):
        return saved_dataset.read_table(path)
    shards = _shards(path)
    if len(splits := shard_splits(shard.stem for shard in shards)) > 1:
        raise DlprioError(
            f"{path} holds {len(splits)} splits ({', '.join(splits)}). Give one file, or a folder "
            "with the shards of one split."
        )
    try:
        check_shards(path, shards)
        return _joined(shards, [pq.ParquetFile(shard).read() for shard in shards])
    except (pa.ArrowException, OSError) as error:
        raise DlprioError(f"{path} cannot be read as Parquet ({describe(error)}).") from None


def _is_bytes(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _is_embedded(kind: pa.DataType) -> bool:
    return _is_bytes(kind) or (pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0)


def _features(table: pa.Table) -> dict[str, Any]:
    """Return what Hugging Face's metadata says of each column."""
    text, where = (table.schema.metadata or {}).get(b"huggingface", b"{}"), "The Parquet metadata"
    try:
        return dict(json_text.parse(text.decode(), where).get("info", {}).get("features", {}))
    except (ValueError, TypeError, AttributeError):
        raise DlprioError(
            f'{where} under "huggingface" is damaged. Write the file again.'
        ) from None


def class_names(table: pa.Table) -> dict[str, Any]:
    """Return by column what its numbers stand for, where the metadata says."""
    features = _features(table).items()
    return {name: f["names"] for name, f in features if isinstance(f, dict) and "names" in f}


def names_in_lists(table: pa.Table, column: str) -> list[str]:
    """Return what the numbers in a column of lists stand for, if the metadata says."""
    match _features(table).get(column):
        case [{"names": names}, *_] | {"feature": {"names": names}}:
            return list(map(str, names))
    return []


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
    by_content = modalities.MODALITIES["audio" if is_audio(head) else "image"]
    kind = modalities.commonest(names) or by_content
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
    header, named = table.column_names, class_names(table)
    cells = [_text_cells(column) for column in table.columns]
    text = Table(path, header, cells, list(range(1, len(table) + 1)))
    embedded = _embedded(table, text, settings.input_column)
    source, used = embedded or records.read_inputs(text, settings)
    source.lines = text.lines
    declared = [name for name in header if name in named]
    if len(declared) == 1 and not settings.label_column and text.column("label") is None:
        settings = settings.model_copy(update={"label_column": declared[0]})
    records.read_labels(text, settings, source, used)
    label = source.layout["label_columns"][0] if source.label_kind == "text" else None
    if label is not None and (listed := names_in_lists(table, header[label])):
        source.layout["numbering"] = listed
    if label is not None and header[label] in declared:
        names = [str(name) for name in named[header[label]]]
        if source.classes or pa.types.is_integer(table.schema.types[label]):
            _name_classes(source, names, path)
        source.classes = source.classes or names  # columns of scores have an order of their own
    return source


def schema(path: Path) -> pa.Schema | None:
    """Return the first shard's schema; or None if it cannot be read, for which `read` says why."""
    try:
        return pq.read_schema(_shards(path)[0])
    except (pa.ArrowException, OSError):
        return None


def _files(path: Path, settings: Reading) -> list[Path]:
    if (found := schema(path)) is None or any(map(_is_embedded, found.types)):
        return _shards(path)
    return [*_shards(path), *map(Path, read(path, settings).paths)]


def _saved_files(path: Path, settings: Reading) -> list[Path]:
    own = saved_dataset.files(path)
    if any(map(_is_embedded, saved_dataset.schema(path).types)):
        return own
    return [*own, *map(Path, read(path, settings).paths)]


def _matches(path: Path) -> bool:
    if path.is_dir():
        return bool(_shards(path)) and not any(map(Path.is_dir, children(path)))
    return path.suffix.lower() in SUFFIXES


FORMAT = Format("Parquet", _matches, read, _files)
SAVED_DATASET = Format("saved dataset", saved_dataset.matches, read, _saved_files)
