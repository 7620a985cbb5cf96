"""The formats that a source can have. A new one is a file here and a line in FORMATS."""

from collections.abc import Sequence
from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.plugins import Slot
from dlprio_core.core.settings import Reading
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
from dlprio_core.data.label_format import formats_to_try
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


SOURCES_SLOT = Slot[Sequence[Format]]("sources", "SOURCES")
"""A task's own formats."""


def format_of(path: Path, settings: Reading | None = None) -> Format:
    """Recognise a source. The tasks' own formats come first, but only if there are `settings`."""
    if not path.exists():
        raise DlprioError(f"{path} does not exist. Check the path.")
    if settings:
        for task, _ in formats_to_try(settings):
            for own in SOURCES_SLOT.of(task.plugin) or ():
                if own.claims(path, settings):
                    return own
    annotated_images.check_file(path)
    for candidate in FORMATS:
        if candidate.matches(path):
            return candidate
    names = ", ".join(candidate.name for candidate in FORMATS)
    raise DlprioError(f"{path} is not in a format that dlprio reads ({names}, zip, tar).")
