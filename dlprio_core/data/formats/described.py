"""Folders that describe themselves: Hugging Face's with metadata, and FiftyOne's."""

from pathlib import Path, PurePosixPath
from typing import Any

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data import decoding, json_text, modalities
from dlprio_core.data.formats import folder, jsonl, manifest
from dlprio_core.data.modalities.contents import Files
from dlprio_core.data.source import Format, Source

METADATA = {"metadata.csv": manifest.FORMAT, "metadata.jsonl": jsonl.FORMAT}


def metadata_in(path: Path) -> Path | None:
    return next((path / name for name in METADATA if (path / name).is_file()), None)


def _read_described(path: Path, settings: Reading) -> Source:
    file = metadata_in(path)
    assert file is not None
    source = METADATA[file.name].read(file, settings)
    inside = [p.relative_to(path).parts for p in map(Path, source.paths) if path in p.parents]
    in_folders = len(inside) == len(source.ids) and len({p[0] for p in inside if len(p) > 1}) > 1
    is_unlabelled = source.guessed_column or not any(source.labels)
    if in_folders and is_unlabelled and source.label_array is None:
        source.drop_labels()
        source.labels = [parts[0] if len(parts) > 1 else None for parts in inside]
        source.label_kind, source.layout["label_columns"] = "names", []
        source.note("Labels are read from the folders.", "labels")
    if unlisted := {*map(str, folder.FORMAT.files(path, settings))} - {*source.paths}:
        source.note(f"Skipped {len(unlisted):,} files that {file.name} does not list.")
    return source


def _described_files(path: Path, settings: Reading) -> list[Path]:
    return [metadata_in(path) or path, *map(Path, _read_described(path, settings).paths)]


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
    found = folder.read(path / "data", settings)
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


HUGGING_FACE = Format(
    "folder with metadata",
    lambda path: path.is_dir() and metadata_in(path) is not None,
    _read_described,
    _described_files,
)
FIFTYONE = Format(
    "FiftyOne",
    lambda path: (path / "labels.json").is_file() and (path / "data").is_dir(),
    _read_fiftyone,
    lambda path, settings: [path / "labels.json", *folder.FORMAT.files(path / "data", settings)],
)
