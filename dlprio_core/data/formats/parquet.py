"""Parquet, in Hugging Face's layout or with a column of encoded images or file paths."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dlprio_core.data import columns
from dlprio_core.data.images import FileImages, PackedImages
from dlprio_core.data.source import Format, Source, row_numbers
from dlprio_core.errors import DlprioError, describe
from dlprio_core.settings import SourceSettings


def _shards(path: Path) -> list[Path]:
    files = sorted(path.glob("*.parquet")) if path.is_dir() else [path]
    return [file for file in files if file == path or not file.name.startswith(".")]


def _table(path: Path) -> pa.Table:
    shards = _shards(path)
    groups = {shard.name.split("-")[0].removesuffix(".parquet") for shard in shards}
    if len(groups & {"train", "test", "validation"}) > 1:
        raise DlprioError(f"{path} holds several splits ({', '.join(sorted(groups))}). Give one.")
    try:
        return pa.concat_tables([pq.ParquetFile(shard).read() for shard in shards])
    except (pa.ArrowException, OSError) as error:
        raise DlprioError(f"{path} cannot be read as Parquet ({describe(error)}).") from None


def _is_bytes(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _holds_images(kind: pa.DataType) -> bool:
    return _is_bytes(kind) or (pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0)


def _features(table: pa.Table) -> dict[str, Any]:
    metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", b"{}"))
    return dict(metadata.get("info", {}).get("features", {}))


def _image_cells(table: pa.Table, chosen: str, path: Path) -> tuple[int, list[dict[str, Any]]]:
    column = columns.find("image", table.column_names, chosen, path)
    embedded = [i for i, kind in enumerate(table.schema.types) if _holds_images(kind)]
    if embedded and not chosen and column not in embedded:
        column = embedded[0]
    values = [] if column is None else table.column(column).to_pylist()
    if column is None or not all(isinstance(v, dict | bytes | str | None) for v in values):
        raise DlprioError(
            f"{path}: none of the columns {', '.join(table.column_names)} holds encoded images or "
            "their paths. Set image_column."
        )
    key = "bytes" if _is_bytes(table.schema.types[column]) else "path"
    return column, [value if isinstance(value, dict) else {key: value} for value in values]


def _read_labels(table: pa.Table, column: int, source: Source, path: Path) -> None:
    values = table.column(column).to_pylist()
    name = table.column_names[column]
    if any(isinstance(value, list | dict) for value in values):
        raise DlprioError(f'{path}: "{name}" holds lists. Give one label per item.')
    source.classes = [str(text) for text in _features(table).get(name, {}).get("names", [])]
    source.label_kind = "names" if source.classes else "text"
    for row, value in enumerate(values):
        if value is None or value != value or (source.classes and value == -1):
            continue
        if source.classes and isinstance(value, int):
            if not 0 <= value < len(source.classes):
                raise DlprioError(
                    f"{path}, row {row}: the label is {value}, but the file names only "
                    f"{len(source.classes)} classes."
                )
            value = source.classes[value]
        source.labels[row] = str(value)


def read(path: Path, settings: SourceSettings) -> Source:
    table = _table(path)
    header = table.column_names
    image, cells = _image_cells(table, settings.image_column, path)
    names = [cell.get("path") or "" for cell in cells]
    item_id = columns.find("id", header, settings.id_column, path)
    if item_id is not None:
        ids = ["" if value is None else str(value) for value in table.column(item_id).to_pylist()]
    else:
        ids = names if all(names) and len(set(names)) == len(names) else row_numbers(len(cells))
    source = Source(ids, [None] * len(ids))
    if any(cell.get("bytes") for cell in cells):
        contents = [cell.get("bytes") or b"" for cell in cells]
        buffer = np.frombuffer(b"".join(contents), np.uint8)
        source.images = PackedImages(buffer, np.cumsum([len(content) for content in contents]))
    else:
        base = path if path.is_dir() else path.parent
        source.images = FileImages([str(base / name.replace("\\", "/")) for name in names])
    label = columns.find("label", header, settings.label_column, path)
    declared = [name for name, feature in _features(table).items() if "names" in feature]
    if label is None and len(declared) == 1 and declared[0] in header:
        label = header.index(declared[0])
    if label is None:
        others = [name for i, name in enumerate(header) if i not in (image, item_id)]
        source.notices = columns.no_label_notice(others)
    else:
        _read_labels(table, label, source, path)
    return source


def _files(path: Path, settings: SourceSettings) -> list[Path]:
    shards = _shards(path)
    try:
        if any(map(_holds_images, pq.read_schema(shards[0]).types)):
            return shards
    except (pa.ArrowException, OSError):
        return shards  # `read` says what is wrong
    images = read(path, settings).images
    return shards + (
        [Path(name) for name in images.paths] if isinstance(images, FileImages) else []
    )


def _matches(path: Path) -> bool:
    if path.is_dir():
        return bool(_shards(path)) and not any(
            child.is_dir() and not child.name.startswith(".") for child in path.iterdir()
        )
    return path.suffix.lower() in (".parquet", ".pq")


FORMAT = Format("Parquet", _matches, read, _files)
