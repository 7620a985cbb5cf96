"""What may be wrong with each box by the detector and by rule; and what each box looks like."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, Pixels, best_other, pick
from dlprio_core.core.files import digest, key_of
from dlprio_core.data.modalities.images import Images
from dlprio_core.numerics.probe import FOLDS, Projection, out_of_fold_log_probs
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.encoders import running
from dlprio_core.signals.encoders.candidates import BYOL, Encoder
from dlprio_core.signals.encoders.choice import encoder_of
from dlprio_core.signals.outputs import OUTPUTS, uses_stand_in
from dlprio_core.signals.rowwise import Work
from dlprio_core.signals.store import Needs, Signal, SignalStore, Stage
from dlprio_core.tasks.detection import stored
from dlprio_core.tasks.detection.geometry import Flat
from dlprio_core.tasks.detection.labels import as_boxes
from dlprio_core.tasks.detection.suspects import Suspects, by_detector, by_rule
from dlprio_core.tasks.detection.task import detections_in

VERSION = 1
WIDTH, FEWEST_EXAMPLES = 256, 5
CROP_SIDE, SKETCH_SIDE, MARGIN = 64, 8, 0.1
MOST_GAPS = 0.2
"""Of the number of given boxes: the likeliest gaps, which are looked at too."""


class SuspectsSignal(Signal[Suspects]):
    name = "suspects"
    title = "doubts about the boxes"
    value = Suspects

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        return None if signals.dataset.split(split).has_labels else "it has no labels"

    def inputs(self, signals: SignalStore, split: str) -> Needs:
        return [(OUTPUTS, split)]

    def recipe(self, signals: SignalStore, split: str) -> object:
        dataset = signals.dataset
        numbers = [each.layout.get("class_keys") for each in dataset.splits]
        outputs = None if uses_stand_in(dataset, split) else signals.key(OUTPUTS, split)
        return VERSION, outputs, dataset.split(split).key, dataset.classes, numbers

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        signals.progress(f"Checking the boxes of {split}", 0, 0)
        dataset, data = signals.dataset, signals.dataset.split(split)
        given, outputs = as_boxes(dataset.labels(split)), signals.get(OUTPUTS, split)
        parts = by_rule(given.flat, stored.sizes_of(data))
        if not uses_stand_in(dataset, split):
            crowds = stored.given_boxes(data, dataset.classes, crowds=True)[0]
            parts += by_detector(
                given.flat, detections_in(outputs.scores, kind=np.float32), crowds, given.present
            )
        entry.put(**Suspects.joined(parts)._asdict())


def crop(image: Image.Image, corners: FloatArray, side: int, margin: float = MARGIN) -> Image.Image:
    """Cut out a box with a margin, and stretch it to a square."""
    around = corners + margin * np.tile(corners[2:] - corners[:2], 2) * [-1, -1, 1, 1]
    start = np.clip(around[:2], 0, np.array(image.size) - 1)
    end = np.clip(around[2:], start + 1, image.size)
    return image.resize((side, side), Image.Resampling.BILINEAR, (*start, *end))


def _crops(images: Images, boxes: Flat, side: int, chosen: IntArray) -> Pixels:
    opened = {row: images.open(row).convert("RGB") for row in set(boxes.images[chosen].tolist())}
    return np.stack(
        [np.asarray(crop(opened[boxes.images[i]], boxes.corners[i], side)) for i in chosen]
    )


def _encoder(signals: SignalStore, split: str) -> Encoder | None:
    """Return the project's encoder at a crop's size; None if it has none that is pretrained."""
    own = encoder_of(signals.dataset)
    if signals.obstacle(EMBEDDINGS, split) or own.name == BYOL:
        return None
    return Encoder(own.name, signals.settings.embedder.size or CROP_SIDE)


def _work(signals: SignalStore, split: str, boxes: Flat) -> Work:
    images, encoder = signals.dataset.split(split).inputs, _encoder(signals, split)
    assert isinstance(images, Images)
    if encoder is None:
        read = partial(_crops, images, boxes, SKETCH_SIDE)
        return Work(
            lambda rows, pixels: {
                "vectors": (pixels.reshape(len(rows), -1) / 255 - 0.5).astype(np.float16)
            },
            64,
            read,
        )
    embedder = running.load(signals, encoder)
    read = partial(_crops, images, boxes, getattr(embedder, "size", CROP_SIDE))
    return Work(
        lambda rows, pixels: {"vectors": embedder.embed(images, rows, pixels)},
        embedder.batch_size,
        read,
    )


class CropGuesses(NamedTuple):
    """What a probe that never saw its image makes of each given box, and of the likeliest gaps."""

    own: FloatArray
    """The log-probability of each given box's class."""
    rivals: IntArray
    rival: FloatArray
    """The likeliest other class, and its log-probability."""
    gaps: IntArray
    gap: FloatArray
    """Places among the suspects, and the log-probability of the class that the detector gives."""


class CropGuessesSignal(Signal[CropGuesses]):
    name = "crops"
    title = "second opinions on the boxes' classes"
    value = CropGuesses
    stage = Stage.OTHER_QUEUES

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        if signals.dataset.split(split).modality != "image":
            return "it has no images"
        if reason := signals.obstacle(SUSPECTS, split):
            return reason
        classes = as_boxes(signals.dataset.labels(split)).flat.classes
        return None if len(classes) and np.ptp(classes) else "its boxes have only one class"

    def inputs(self, signals: SignalStore, split: str) -> Needs:
        return [(SUSPECTS, split), (EMBEDDINGS, split)]

    def recipe(self, signals: SignalStore, split: str) -> object:
        return signals.key(SUSPECTS, split), _encoder(signals, split), signals.dataset.pixel_scales

    def _vectors(self, signals: SignalStore, split: str, boxes: Flat) -> FloatArray:
        """Embed the crops. Those of an earlier state of the labels are not embedded again."""
        hashes = signals.dataset.split(split).hashes[boxes.images]
        keys = [
            digest(name.encode() + each.tobytes())
            for name, each in zip(hashes, boxes.corners.round(1), strict=True)
        ]
        recipe = key_of(_encoder(signals, split), signals.dataset.pixel_scales)
        entry = Entry(signals.dataset.cache / "signals" / "crop-vectors" / recipe / key_of(keys))

        def report(filled: BoolArray) -> None:
            signals.progress(f"Looking at the boxes of {split}", int(filled.sum()), len(filled))

        entry.complete(
            lambda: entry.fill(pd.Index(keys), _work(signals, split, boxes).results, report)
        )
        return entry.get("vectors")

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        given, suspects = as_boxes(signals.dataset.labels(split)).flat, signals.get(SUSPECTS, split)
        count, gaps = len(given.images), np.flatnonzero(suspects.boxes < 0)
        gaps = np.sort(gaps[np.argsort(-suspects.log_odds[gaps])[: round(MOST_GAPS * count)]])
        boxes = given.then(suspects.flat.take(gaps))
        vectors = self._vectors(signals, split, boxes)
        projected = Projection.fit(vectors, WIDTH).apply(vectors)
        labels, rows = np.r_[given.classes, np.full(len(gaps), -1)], np.arange(len(vectors))
        folds, classes = boxes.images % FOLDS, len(signals.dataset.classes)
        log_probs = out_of_fold_log_probs(projected, labels, classes, folds, rows, signals.device)
        own, rivals = pick(log_probs, boxes.classes), best_other(log_probs[:count], given.classes)
        # A class with hardly any boxes in other images cannot be recognised at all.
        examples = np.zeros((classes, FOLDS), np.int64)
        np.add.at(examples, (given.classes, folds[:count]), 1)
        elsewhere = examples.sum(axis=1)[boxes.classes] - examples[boxes.classes, folds]
        own = np.where(elsewhere >= FEWEST_EXAMPLES, own, np.nan)
        entry.put(
            own=own[:count],
            rivals=rivals,
            rival=pick(log_probs[:count], rivals),
            gaps=gaps,
            gap=own[count:],
        )


SUSPECTS, CROP_GUESSES = SuspectsSignal(), CropGuessesSignal()
SIGNALS = [SUSPECTS, CROP_GUESSES]
