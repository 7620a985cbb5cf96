"""The formats that a source can have. A new one is a file here and a line in FORMATS."""

from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.data.formats import (
    annotated_images,
    described,
    folder,
    idx,
    jsonl,
    manifest,
    npz,
    parquet,
)
from dlprio_core.data.source import Format

FORMATS = (
    parquet.SAVED_DATASET,
    described.HUGGING_FACE,
    described.FIFTYONE,
    npz.FORMAT,
    parquet.FORMAT,
    manifest.FORMAT,
    jsonl.FORMAT,
    idx.FORMAT,
    folder.FORMAT,
)


def format_of(path: Path) -> Format:
    if not path.exists():
        raise DlprioError(f"{path} does not exist. Check the path.")
    annotated_images.check_file(path)
    for candidate in FORMATS:
        if candidate.matches(path):
            return candidate
    names = ", ".join(candidate.name for candidate in FORMATS)
    raise DlprioError(f"{path} is not in a format that dlprio reads ({names}, zip, tar).")
