"""Turning what a source says of boxes into labels and scores, and working out the classes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels
from dlprio_core.core.settings import Reading
from dlprio_core.data.classes import is_index, positions, spelling
from dlprio_core.data.label_format import LabelFormat, ModelHead
from dlprio_core.data.source import Source
from dlprio_core.data.split import Split
from dlprio_core.tasks.detection import stored
from dlprio_core.tasks.detection.geometry import Flat
from dlprio_core.tasks.detection.labels import WIDTH, Boxes, rows_in
from dlprio_core.tasks.detection.sources import predictions
from dlprio_core.tasks.detection.sources.document import Annotations
from dlprio_core.tasks.detection.sources.frames import Frames
from dlprio_core.tasks.detection.sources.predictions import CATEGORY, NAMED, NUMBERED
from dlprio_core.tasks.detection.task import SURE, Detection, as_scores, detections_in

MOST_BOXES, MOST_SLOTS = 300, 10_000_000
"""Of each image's predictions; and of all images', beyond which each keeps fewer."""
UNNAMED = "N/A"
CROWDS = "{:,} crowd boxes mark regions to ignore, and are exported as they are."
STRAYS = "{:,} boxes name no image of the file, and are exported as they are."
TURNED = (
    "The boxes of {:,} images were drawn before their EXIF rotation, and are turned with them. "
    "All others are on the upright image."
)
RESIZED = (
    "{:,} images have another size than the source declares. Their boxes are taken as pixels of "
    "the images themselves."
)
UNSEEN = "None of the {:,} images was found beside the file, so they can be ranked but not shown."


def _names(found: Annotations) -> list[str]:
    """Return the listed classes, then those that are only used. Numbers stay in their order."""
    used = set(found.labels) - set(found.names)
    return [*found.names, *sorted(used, key=lambda name: (is_index(name) and int(name), name))]


def _boxes(found: Annotations, frames: Frames, names: list[str]) -> Flat:
    """Return every box in the file's order, upright. One that names no image has the image -1."""
    images = np.array(found.images, np.int64)
    corners = frames.upright(found.corner_array, images, found.in_fractions)
    corners = np.hstack(
        [np.minimum(corners[:, :2], corners[:, 2:]), np.maximum(corners[:, :2], corners[:, 2:])]
    )
    classes = pd.Index(names, dtype=object).get_indexer(pd.Index(found.labels, dtype=object))
    return Flat(images, corners, np.full(len(images), np.nan), classes)


def _notices(source: Source, found: Annotations, frames: Frames) -> list[str]:
    declared = np.array(found.declared, float).reshape(-1, 2)
    is_declared = (declared > 0).all(axis=1)
    other_size = is_declared & (declared != frames.sizes).any(axis=1) & (frames.turns == 0)
    counts = {
        CROWDS: len(found.crowds),
        STRAYS: found.images.count(-1),
        TURNED: np.count_nonzero(frames.turns),
        RESIZED: np.count_nonzero(other_size),
        UNSEEN: 0 if source.inputs else len(found.ids),
    }
    return [*found.notices, *(text.format(count) for text, count in counts.items() if count)]


def _by_name(key: str, found: Annotations) -> str:
    """Name a predicted class if the source can, so that the scores seldom need renumbering."""
    kind, _, value = key.partition(":")
    is_its_own = f"{kind}:" == (CATEGORY if found.image_keys else NUMBERED)
    return NAMED + found.class_keys[value] if is_its_own and value in found.class_keys else key


def _add_predictions(source: Source, found: Annotations, frames: Frames, settings: Reading) -> None:
    saved = predictions.read(path := Path(settings.predictions), settings.encoding)
    place_of = predictions.finder(found, by_id=not saved.in_fractions)
    places, table = np.array([place_of(key) for key in saved.images], np.int64), saved.table
    if len(places) and (places < 0).all():
        raise DlprioError(
            f"{path} predicts no image of the source. Its images are like "
            f'"{next(iter(saved.images))}", and the source\'s like "{found.ids[0]}".'
        )
    if unknown := np.count_nonzero(places < 0):
        source.note(f"{path.name} has predictions for {unknown:,} images that the source lacks.")
    if not found.image_keys and not saved.in_fractions and all(map(str.isdecimal, saved.images)):
        source.note(f"The image ids in {path.name} are read as the numbers in the files' names.")
    if saved.in_fractions and not frames.sizes.any():
        raise DlprioError(f"{path} gives fractions of each image, but the images were not found.")
    boxes = Flat.of(places[table[:, 6].astype(np.int64)], table)
    boxes = boxes.take((boxes.images >= 0) & np.isfinite(boxes.corners).all(axis=1))
    boxes = boxes._replace(corners=frames.upright(boxes.corners, boxes.images, saved.in_fractions))
    keys = [_by_name(saved.names.get(key, key), found) for key in saved.classes]
    listed = list(dict.fromkeys([*(NAMED + name for name in _names(found)), *keys]))
    boxes = boxes._replace(classes=pd.Index(listed).get_indexer(keys)[boxes.classes])
    most = min(MOST_BOXES, max(100, MOST_SLOTS // len(found.ids)))
    source.given[Detection.outputs_name] = as_scores(boxes, len(found.ids), most)
    source.layout["predicted"] = listed
    source.tables["predicted"] = np.array(source.layout["predicted"], str)  # for the split's key


def _class_named(key: str, splits: Sequence[Split], classes: Sequence[str]) -> str | None:
    """Return the class that a prediction's key means, or None if it is none of the project's."""
    kind, _, value = key.partition(":")
    if f"{kind}:" == NAMED:
        return value
    for split in splits:
        has_ids = split.format == "COCO"
        if (known := split.layout.get("class_keys")) and (f"{kind}:" == CATEGORY or not has_ids):
            return known.get(value)
    if all(map(is_index, classes)) or (f"{kind}:" == CATEGORY and value in classes):
        return value
    return classes[int(value)] if is_index(value) and int(value) < len(classes) else None


def _models_keys(head: ModelHead | None, splits: Sequence[Split], count: int) -> list[str]:
    """Key a model's classes by its names; or else from 1, as torchvision's 0 is the background."""
    if head and head.namings:
        return [f"{NAMED}{name}" for name in head.namings[0]]
    if any(split.format == "COCO" for split in splits):
        return [f"{CATEGORY}{number}" for number in range(count)]
    return [f"{NUMBERED}{number - 1}" for number in range(count)]


class BoxFormat(LabelFormat):
    governs_pool = True

    def claims_predictions(self, path: Path) -> bool:
        return path.is_dir() or path.suffix.lower() == ".json"

    def settle_labels(self, source: Source, path: Path, settings: Reading) -> None:
        source.drop_folder_labels()  # folders hold no boxes

    def complete(self, source: Source, sizes: NDArray[Any], settings: Reading) -> None:
        found = source.document or Annotations(
            source.ids, declared=[(0, 0)] * len(source.ids), has_labels=False
        )
        frames, names = Frames.of(source, found, sizes.astype(float)), _names(found)
        if found.in_fractions and not source.inputs:
            raise DlprioError(
                "The boxes are fractions of each image, but the images were not found."
            )
        if source.document:
            source.recognised, source.classes = Detection.name, names
            source.layout["class_keys"] = found.class_keys
            for notice in _notices(source, found, frames):
                source.note(notice)
        if found.has_labels:
            source.label_array = np.bincount(
                np.array(found.images, np.int64) + 1, minlength=len(sizes) + 1
            )[1:, None].astype(float)
        source.tables |= stored.tables(_boxes(found, frames, names), found.crowds, frames)
        if settings.predictions:
            _add_predictions(source, found, frames, settings)

    def spell_labels(self, source: Source, settings: Reading) -> None:
        found, inputs = source.document, source.inputs
        facts = map(inputs.examine, range(len(source.ids))) if inputs else ()
        sizes = np.array(
            [(each.width, each.height) for each in facts] or [(0, 0)] * len(source.ids), float
        )
        boxes = _boxes(found, Frames.of(source, found, sizes), names := _names(found))
        boxes = boxes.take(
            (boxes.images >= 0) & ~np.isin(np.arange(len(boxes.images)), found.crowds)
        )
        source.labels = list(Boxes.of(boxes, np.ones(len(sizes), bool), names).texts())

    def rough_predictions(self, scores: FloatArray) -> NDArray[Any]:
        return np.bincount(detections_in(scores, SURE).images, minlength=len(scores))

    def classes(
        self, configured: Sequence[str], splits: Sequence[Split], head: ModelHead | None
    ) -> list[str]:
        """List those that are configured, then the sources'. With neither, the model's will do."""
        names = list(configured)
        for split in splits:
            used = {row[0] for text in split.label_names for row in rows_in(text) or ()}
            own = list(dict.fromkeys([*split.classes, *sorted(used)]))
            known = positions(own, names) if configured else {}
            spelt = set(map(spelling, names))  # but one source's "O" and "o" are two classes
            names += [name for name in own if name not in known and spelling(name) not in spelt]
        if not names and head and head.namings:
            names = [name for name in head.namings[0] if name != UNNAMED]
        if not names:
            keys = [key for split in splits for key in split.layout.get("predicted", ())]
            names = [key.removeprefix(NAMED) for key in keys if key.startswith(NAMED)]
        if not names:
            raise DlprioError("Nothing names the classes of the boxes. Set `classes` (--classes).")
        return list(dict.fromkeys(names))

    def in_class_order(
        self,
        scores: FloatArray,
        split: Split | None,
        head: ModelHead | None,
        splits: Sequence[Split],
        classes: Sequence[str],
    ) -> FloatArray:
        """Number the boxes' classes as the project does, and drop those of any other class."""
        slots = np.asarray(scores).reshape(len(scores), scores.shape[1] // WIDTH, WIDTH)
        count = max(0, round(float(slots[:, :, 5].max(initial=0)))) + 1
        keys = _models_keys(head, splits, count)
        if split is not None:
            keys = split.layout.get("predicted", [f"{NUMBERED}{number}" for number in range(count)])
        names = [_class_named(key, [*filter(None, [split]), *splits], classes) for key in keys]
        known = positions(set(filter(None, names)), classes)
        numbers = np.array([*(known.get(name or "", -1) for name in names), *[-1] * count])
        if (numbers[:count] == np.arange(count)).all():
            return scores
        slots = slots.copy()
        slots[:, :, 5] = numbers[np.rint(slots[:, :, 5]).astype(np.int32).clip(0)]
        slots[slots[:, :, 5] < 0] = 0
        return slots.reshape(scores.shape)

    def labels(self, split: Split, classes: Sequence[str]) -> Labels:
        if not split.label_names:
            return Boxes.of(
                stored.given_boxes(split, classes)[0],
                np.full(len(split), split.has_labels),
                classes,
            )
        nothing = Boxes(np.zeros((0, 2), np.int64), np.zeros(0, bool), classes)
        labels = nothing.parse(cells := split.items["label"].tolist())
        for row in np.flatnonzero(
            ~labels.present & (split.items["label"] != "").to_numpy()
        ).tolist():
            raise DlprioError(f'{split.where(row)}: "{cells[row][:60]}" is not a list of boxes.')
        return labels


FORMAT = BoxFormat()
