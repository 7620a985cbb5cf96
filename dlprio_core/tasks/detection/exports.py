"""The corrected boxes: in the source's own files, or in any of the formats."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import yaml

from dlprio_core.core.arrays import BoolArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.data import modalities
from dlprio_core.data.classes import positions
from dlprio_core.data.modalities.decoding import opened, orientation
from dlprio_core.data.tables import to_csv
from dlprio_core.exchange import MANIFEST
from dlprio_core.exchange.file_names import Places
from dlprio_core.exchange.request import Exporter, Request
from dlprio_core.exchange.writing import Files
from dlprio_core.review.statuses import corrected
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.tasks.detection import stored
from dlprio_core.tasks.detection.changes import MOVED, Kind, changes
from dlprio_core.tasks.detection.geometry import Flat
from dlprio_core.tasks.detection.labels import SAME_PLACE, Boxes, as_boxes
from dlprio_core.tasks.detection.sources import DOCUMENTS, coco, document_at, voc, yolo
from dlprio_core.tasks.detection.sources.document import Document, Edit, Edits, spelt

Named = list[tuple[str, list[float]]]


def _reviewed(request: Request) -> tuple[Boxes, BoolArray]:
    """Return the labels with the verdicts applied, and which images those drop."""
    name = request.split.name
    if not request.dataset.is_current(name):
        raise DlprioError(f"The {name} source has changed. Scan again, then export.")
    verdicts = SplitVerdicts.read(request.dataset, request.store, name)
    return as_boxes(corrected(verdicts)), verdicts.answers.dropped


def _edits(request: Request, in_fractions: bool) -> Edits:
    split, classes, (labels, dropped) = request.split, request.dataset.classes, _reviewed(request)
    before, origins = stored.given_boxes(split, classes)
    after, places, frames = labels.flat, split.items["place"].to_numpy(), stored.frames_of(split)
    written = frames.as_written(after.corners, places[after.images], in_fractions).tolist()
    own = {classes[index]: name for name, index in positions(split.classes, classes).items()}
    names = [own.get(name, name) for name in classes]
    became, edits = changes(before, after, MOVED), Edits(dropped=set(places[dropped].tolist()))
    for box in np.flatnonzero(became.kinds != Kind.NOTHING):
        if (new := became.successors[box]) < 0:
            edits.removed.add(int(origins[box]))
            continue
        label = names[after.classes[new]] if after.classes[new] != before.classes[box] else None
        is_moved = np.abs(after.corners[new] - before.corners[box]).max() >= SAME_PLACE
        edits.changed[int(origins[box])] = Edit(label, written[new] if is_moved else None)
    for new in became.added:
        place = int(places[after.images[new]])
        edits.added.setdefault(place, []).append((names[after.classes[new]], written[new]))
        edits.sizes[place] = frames.sizes[place].astype(int).tolist()
    return edits


def _own_files(document: Document, request: Request) -> Files:
    return document.edited(_edits(request, document.read().in_fractions))


def _own_file(document: Document, request: Request) -> dict[Path, bytes]:
    ((name, content),), out = _own_files(document, request), request.out
    out = out / name if out.is_dir() or not out.suffix else out
    if out.suffix.lower() != name.suffix.lower():
        raise DlprioError(f"{out} must end in {name.suffix}, as the source does.")
    if document.file and out.resolve() == document.file.resolve():
        raise DlprioError(f"{out} is one of the project's sources. Choose another.")
    return {out: content}


def _as_it_came(request: Request) -> Exporter:
    dataset, split = request.dataset, request.split
    if split.format not in DOCUMENTS:
        return MANIFEST if "header" in split.layout and split.label_names else EXPORTERS[1]
    document = document_at(
        DOCUMENTS[split.format], dataset.source_path(split.name), dataset.reading(split.name)
    )
    if document.file:
        return Exporter(MANIFEST.name, partial(_own_file, document))
    return Exporter(MANIFEST.name, folder=partial(_own_files, document))


class Picture(NamedTuple):
    path: PurePosixPath
    """Below the folder of images."""
    content: bytes | None
    size: list[int]
    boxes: Named
    crowds: Named


def _named(boxes: Flat, row: int, classes: list[str]) -> Named:
    own = boxes.take(np.arange(*np.searchsorted(boxes.images, [row, row + 1])))
    return [
        (classes[index], box) for index, box in zip(own.classes, own.corners.tolist(), strict=True)
    ]


def _pictures(request: Request) -> Iterator[Picture]:
    """Yield the images that have a label. A rotated one is turned, since readers differ on EXIF."""
    split, classes, places = request.split, request.dataset.classes, Places(by_stem=True)
    labels, sizes = _reviewed(request)[0], stored.sizes_of(split)
    crowds = stored.given_boxes(split, classes, crowds=True)[0]
    if not labels.present.any():
        raise DlprioError(f"No image of {split.name} has a label yet.")
    for row in np.flatnonzero(labels.present).tolist():
        name, content = PurePosixPath(split.ids[row].replace("\\", "/")).name or "image", None
        if split.inputs:
            if not split.inputs.still_holds(row, split.hashes[row]):
                raise DlprioError(f'"{split.ids[row]}" has changed since it was read. Scan again.')
            content, suffix = split.inputs.original(row)
            if split.survey.get("rotated") and orientation(opened(content)) != 1:
                content, suffix = split.inputs.render(row, "full")[0], ".png"
                name = PurePosixPath(name).stem
            name = name if modalities.by_name(name) else name + suffix
        path = places.place("images", [name], row).relative_to("images")
        yield Picture(
            path,
            content,
            sizes[row].astype(int).tolist(),
            _named(labels.flat, row, classes),
            _named(crowds, row, classes),
        )


def _image(folder: str, picture: Picture) -> Files:
    return [] if picture.content is None else [(folder / picture.path, picture.content)]


def _as_coco(request: Request) -> Files:
    ids = {name: number for number, name in enumerate(request.dataset.classes, 1)}
    images, annotations = [], list[object]()
    for number, picture in enumerate(_pictures(request), 1):
        yield from _image("images", picture)
        images.append(
            {
                "id": number,
                "file_name": str(picture.path),
                "width": picture.size[0],
                "height": picture.size[1],
            }
        )
        for is_crowd, boxes in enumerate((picture.boxes, picture.crowds)):
            for label, corners in boxes:
                named = {"id": len(annotations) + 1, "image_id": number, "category_id": ids[label]}
                annotations.append(
                    named | coco.placed(corners) | {"iscrowd": is_crowd, "segmentation": []}
                )
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    content = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    yield PurePosixPath("annotations.json"), json.dumps(content).encode()


def _as_yolo(request: Request) -> Files:
    numbers = {name: number for number, name in enumerate(request.dataset.classes)}
    for picture in _pictures(request):
        if not all(picture.size):
            raise DlprioError(f"YOLO needs the size of {picture.path}, whose image was not found.")
        yield from _image("images", picture)
        lines = (
            f"{numbers[label]} {yolo.place_of(np.divide(box, picture.size * 2).tolist())}\n"
            for label, box in picture.boxes
        )
        yield "labels" / picture.path.with_suffix(".txt"), "".join(lines).encode()
    config = {"train": "images", "val": "images", "names": list(numbers)}
    yield (
        PurePosixPath("data.yaml"),
        yaml.safe_dump(config, allow_unicode=True, sort_keys=False).encode(),
    )


def _as_voc(request: Request) -> Files:
    for picture in _pictures(request):
        yield from _image("JPEGImages", picture)
        root = voc.new_file(picture.path.name, *picture.size)
        for box in picture.boxes:
            voc.add_object(root, *box)
        yield "Annotations" / picture.path.with_suffix(".xml"), voc.encoded(root)


def _as_table(request: Request) -> Files:
    rows: list[list[object]] = []
    for picture in _pictures(request):
        yield from _image("images", picture)
        boxes = [[label, *map(spelt, corners)] for label, corners in picture.boxes]
        rows += [[str(picture.path), *box] for box in boxes or [[""] * 5]]
    yield PurePosixPath("boxes.csv"), to_csv(["image", "label", *voc.CORNERS], rows).encode()


EXPORTERS = [
    Exporter(MANIFEST.name, title="Your own files, corrected", instead=_as_it_came),
    Exporter("coco", folder=_as_coco, title="COCO"),
    Exporter("yolo", folder=_as_yolo, title="YOLO"),
    Exporter("voc", folder=_as_voc, title="Pascal VOC"),
    Exporter("boxes", folder=_as_table, title="A table with a row for each box"),
]
