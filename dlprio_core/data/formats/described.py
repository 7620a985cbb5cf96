"""Folders that describe themselves: Hugging Face's and Roboflow's with tables, and FiftyOne's."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data import decoding, json_text, modalities
from dlprio_core.data.columns import NO_COLUMN
from dlprio_core.data.formats import folder, jsonl, manifest, parquet
from dlprio_core.data.formats.walking import folders_below, list_files, parts_below
from dlprio_core.data.modalities.base import Encoded
from dlprio_core.data.modalities.contents import Files
from dlprio_core.data.source import FOLDER_LABELS, LABEL_ARRAY, Format, Source

METADATA = {
    "metadata.csv": manifest.FORMAT,
    "metadata.jsonl": jsonl.FORMAT,
    "metadata.parquet": parquet.FORMAT,
    "_classes.csv": manifest.FORMAT,  # Roboflow's
}


def _names_files(table: Path) -> bool:
    """Return whether a table has the column of files that Hugging Face and Roboflow write."""
    try:
        if table.suffix == ".parquet":
            head = " ".join(pq.read_schema(table).names)
        else:
            with table.open("rb") as file:
                head = file.read(10_000).replace(b"\0", b"").decode("latin-1")
    except (pa.ArrowException, OSError):
        return True  # its reader says what is wrong
    return bool(re.search(r"file[_ ]?name|path", head, re.IGNORECASE))


def metadata_in(path: Path) -> Path | None:
    found = (path / name for name in METADATA if (path / name).is_file())
    return next((file for file in found if file.suffix != ".parquet" or _names_files(file)), None)


def _metadata_below(path: Path) -> list[Path]:
    """Return the tables with which the folder's subfolders describe themselves."""
    having = (here for here, names, _ in folders_below(path) if METADATA.keys() & names)
    return sorted(file for file in map(metadata_in, having) if file and _names_files(file))


def _is_labelled(source: Source) -> bool:
    has_labels = any(source.labels) or source.label_array is not None or source.label_refusal
    return bool(has_labels) and not source.guessed_column


def _combined(path: Path, parts: dict[Path, Source], settings: Reading) -> Source:
    """Join the sources that the subfolders' tables give. An item's id is its path in the folder."""
    (first_file, first), sources = next(iter(parts.items())), list(parts.values())

    def meaning(part: Source) -> object:
        arrays = {**part.given, LABEL_ARRAY: part.label_array}
        widths = {name: array.shape[1] for name, array in arrays.items() if array is not None}
        return type(part.inputs), part.recognised, widths, part.classes

    for file, part in parts.items():
        if not part.paths:
            raise DlprioError(f"{file} names no files. Give it alone, or remove it from {path}.")
        if meaning(part) != meaning(first):
            raise DlprioError(
                f"{first_file} and {file} describe their files differently. Give them the same "
                "columns, or give one of their folders."
            )
        for column in part.layout["label_columns"]:
            part.metadata.pop(part.layout["header"][column], None)
    assert isinstance(first.inputs, Encoded)
    paths = [file for part in sources for file in part.paths]
    ids = [Path(os.path.relpath(file, path)).as_posix() for file in paths]
    source = Source(
        ids=[item for part in sources for item in part.ids] if settings.id_column else ids,
        labels=[label for part in sources for label in part.labels],
        label_kind=next(filter(_is_labelled, sources)).label_kind,
        classes=first.classes,
        inputs=type(first.inputs)(Files(paths)),
        given={name: np.concatenate([p.given[name] for p in sources]) for name in first.given},
        notices=list(dict.fromkeys(notice for part in sources for notice in part.notices)),
        label_refusal=next(filter(None, (part.label_refusal for part in sources)), None),
        recognised=first.recognised,
    )
    if arrays := [part.label_array for part in sources if part.label_array is not None]:
        source.label_array = np.concatenate(arrays)
    for name in dict.fromkeys(name for part in sources for name in part.metadata):
        columns = (part.metadata.get(name, [""] * len(part.ids)) for part in sources)
        source.metadata[name] = [cell for column in columns for cell in column]
    return source


def _read_subfolders(path: Path, settings: Reading) -> Source:
    """Read the subfolders by their own tables; or as class folders, if those hold no labels."""
    if settings.class_folder != "auto" or settings.labels:
        return folder.read(path, settings)
    parts = {file: METADATA[file.name].read(file, settings) for file in _metadata_below(path)}
    if not any(map(_is_labelled, parts.values())):
        return folder.read(path, settings)
    listing, described = list_files(path), {file.parent for file in parts}
    folder.check_not_splits(path, [parts_below(path, file) for file in listing.inputs])
    for part in parts.values():
        if part.guessed_column:
            part.drop_labels()
    source = _combined(path, parts, settings)
    unlisted = sorted({*map(str, listing.inputs)} - {*source.paths})
    for file in map(Path, unlisted):
        if described.isdisjoint(file.parents) and not any(file.parent in d.parents for d in parts):
            raise DlprioError(
                f"{next(iter(parts))} labels its folder's files, but {file.parent} has no such "
                'table. Add one; or, if the folders are the classes, set class_folder = "outer" '
                "(--class-folder outer)."
            )
    source.note(f"Each subfolder is described by its own table, such as {next(iter(parts)).name}.")
    if unlisted:
        source.note(f"Skipped {len(unlisted):,} files that no table lists.")
    return source


def _read_described(path: Path, settings: Reading) -> Source:
    file = metadata_in(path)
    if file is None:
        return _read_subfolders(path, settings)
    source = METADATA[file.name].read(file, settings)
    inside = [parts_below(path, p) for p in map(Path, source.paths) if path in p.parents]
    if len(inside) == len(source.ids) and not _is_labelled(source) and source.label_array is None:
        labels = folder.classes_of(inside, settings)
        if len({*labels} - {None}) > 1:
            source.drop_labels()
            source.labels, source.label_kind = labels, "names"
            source.layout |= {"label_columns": [], FOLDER_LABELS: True}
            source.note("Labels are read from the folders.", "labels")
    if unlisted := {*map(str, folder.FORMAT.files(path, settings))} - {*source.paths}:
        source.note(f"Skipped {len(unlisted):,} files that {file.name} does not list.")
    return source


def _is_described(path: Path) -> bool:
    if not path.is_dir():
        return False
    return bool(metadata_in(path) or (not FIFTYONE.matches(path) and _metadata_below(path)))


def _described_files(path: Path, settings: Reading) -> list[Path]:
    own = [file] if (file := metadata_in(path)) else _metadata_below(path)
    return [*own, *map(Path, _read_described(path, settings).paths)]


def _fiftyone_label(value: Any, classes: list[str], where: str) -> str | None:
    value = value.get("label") if isinstance(value, dict) else value
    if isinstance(value, list):
        raise DlprioError(f"{where} has a list of labels. Give one label per item.")
    if not isinstance(value, int) or not classes:
        return None if value is None else str(value)
    if not 0 <= value < len(classes):
        raise DlprioError(f"{where} has the label {value}, but there are {len(classes)} classes.")
    return classes[value]


def _read_fiftyone(path: Path, settings: Reading) -> Source:
    file = path / "labels.json"
    try:
        content = json_text.parse(decoding.read_text(file, settings.encoding), str(file))
        classes = [str(name) for name in content.get("classes") or []]
        labels = {**content["labels"]}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DlprioError(f'{file} must be a JSON object with "classes" and "labels".') from None
    found = folder.read(path / "data", settings.model_copy(update={"label_column": NO_COLUMN}))
    stems = [str(PurePosixPath(name).with_suffix("")) for name in found.ids]
    missing = sorted(labels.keys() - {*stems})  # listed, so that they are set aside by name
    kind = modalities.commonest(found.ids) or modalities.MODALITIES["image"]
    return Source(
        ids=found.ids + missing,
        labels=[_fiftyone_label(labels.get(s), classes, f'{file}: "{s}"') for s in stems + missing],
        label_kind="names" if classes else "text",
        classes=classes,
        inputs=kind(Files([*found.paths, *(str(path / "data" / name) for name in missing)])),
    )


HUGGING_FACE = Format("folder with metadata", _is_described, _read_described, _described_files)
FIFTYONE = Format(
    "FiftyOne",
    lambda path: (path / "labels.json").is_file() and (path / "data").is_dir(),
    _read_fiftyone,
    lambda path, settings: [path / "labels.json", *folder.FORMAT.files(path / "data", settings)],
)
