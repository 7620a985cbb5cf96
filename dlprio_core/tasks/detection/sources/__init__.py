"""The formats of boxes. A new one is a Document, and a line in DOCUMENTS."""

from functools import partial
from pathlib import Path

from dlprio_core.core.settings import Reading
from dlprio_core.data.columns import NO_COLUMN
from dlprio_core.data.modalities.contents import Files
from dlprio_core.data.modalities.images import EncodedImages
from dlprio_core.data.source import Format, Source
from dlprio_core.tasks.detection.sources.coco import Coco
from dlprio_core.tasks.detection.sources.document import Document
from dlprio_core.tasks.detection.sources.table import BoxTable
from dlprio_core.tasks.detection.sources.voc import Voc
from dlprio_core.tasks.detection.sources.yolo import Yolo

DOCUMENTS: dict[str, type[Document]] = {kind.title: kind for kind in (Coco, Yolo, Voc, BoxTable)}


def _claims(kind: type[Document], path: Path, settings: Reading) -> bool:
    """Leave a folder as plain images if the settings ask for its folders, or for no labels."""
    is_plain = settings.class_folder != "auto" or (
        settings.label_column == NO_COLUMN and not settings.predictions
    )
    return not (is_plain and path.is_dir()) and kind.at(path, settings) is not None


def document_at(kind: type[Document], path: Path, settings: Reading) -> Document:
    found = kind.at(path, settings)
    assert found is not None
    return found


def _read(kind: type[Document], path: Path, settings: Reading) -> Source:
    found = document_at(kind, path, settings).read()
    found.has_labels &= settings.label_column != NO_COLUMN
    source = Source(found.ids, [None] * len(found.ids), recognised="detection", document=found)
    source.inputs = EncodedImages(Files(found.paths)) if found.paths else None
    return source


def _files(kind: type[Document], path: Path, settings: Reading) -> list[Path]:
    return document_at(kind, path, settings).files()


SOURCES = [
    Format(
        name,
        lambda path: False,
        partial(_read, kind),
        partial(_files, kind),
        partial(_claims, kind),
    )
    for name, kind in DOCUMENTS.items()
]
