"""The task, and its scores: each image's likeliest boxes, side by side in one row."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.shapes import Box
from dlprio_core.core.task import OutputForm, Slots, Task
from dlprio_core.tasks.detection.geometry import Flat, areas
from dlprio_core.tasks.detection.labels import WIDTH, Boxes, rows_in

LEAST, SURE = 0.05, 0.5
"""The confidence from which a box is kept at all, and that from which it is a prediction."""
NO_MODEL = -1.0
SUMMARY_CLASSES, NAMED_CLASSES = 64, 3


def detections_in(scores: FloatArray, least: float = LEAST, kind: type = float) -> Flat:
    """List the boxes in (images, slots x WIDTH) scores. An empty slot has no confidence."""
    slots = np.asarray(scores).reshape(len(scores), scores.shape[1] // WIDTH, WIDTH)
    images, places = np.nonzero(slots[:, :, 4] >= least)
    return Flat.of(images, slots[images, places].astype(kind, copy=False))


def as_scores(boxes: Flat, count: int, most: int) -> FloatArray:
    """Lay out each image's `most` likeliest boxes."""
    order = np.lexsort((-boxes.confidences, boxes.images))
    places = np.arange(len(order)) - np.searchsorted(boxes.images[order], boxes.images[order])
    order, places = order[places < most], places[places < most]
    slots = np.zeros((count, places.max(initial=0) + 1, WIDTH), np.float32)
    for column, values in enumerate((*boxes.corners.T, boxes.confidences, boxes.classes)):
        slots[boxes.images[order], places, column] = values[order]
    return slots.reshape(count, -1)


class Detection(Task):
    name = "detection"
    title = "object detection"
    plugin = __package__
    answer_kind = "boxes"
    outputs_name = "detections"
    has_loss = False

    def output_form(self, outputs: FloatArray | None = None) -> OutputForm:
        return Slots()

    def predictions(self, scores: FloatArray, classes: Sequence[str]) -> Labels:
        return Boxes.of(detections_in(scores, SURE), scores[:, 4] != NO_MODEL, classes)

    def without_model(self, count: int) -> FloatArray:
        return np.full((count, WIDTH), NO_MODEL, np.float32)

    def decode(self, text: str) -> object:
        return [Box(*row[:5]) for row in rows_in(text) or []]

    def label_problem(self, text: str) -> str | None:
        return "its boxes cannot be read" if rows_in(text) is None else None

    def caption(self, text: str) -> str:
        if (rows := rows_in(text)) is None:
            return text
        counts = Counter(row[0] for row in rows).most_common()
        named = ", ".join(f"{count}\xa0{name}" for name, count in counts[:NAMED_CLASSES])
        return (named + (", …" if counts[NAMED_CLASSES:] else "")) or "no boxes"

    def summary(self, scores: FloatArray) -> FloatArray:
        """Say how much there is of each class, and how large the boxes are."""
        boxes, vectors = detections_in(scores), np.zeros((len(scores), SUMMARY_CLASSES + 2))
        np.add.at(vectors, (boxes.images, boxes.classes % SUMMARY_CLASSES), boxes.confidences)
        np.maximum.at(vectors[:, -2], boxes.images, boxes.confidences * areas(boxes.corners) ** 0.1)
        vectors[:, -1] = 1
        return np.sqrt(vectors, dtype=np.float32)

    def alternative(self, claim: str, answers: Labels, scores: FloatArray) -> str:
        others = (text for text in answers.texts() if text and text != claim)
        return (
            next(others, None)
            or self.predictions(scores[None], answers.classes).texts()[0]
            or claim
        )
