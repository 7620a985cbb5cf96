"""The task."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dlprio_core.core.answers import UNSURE, UNUSABLE
from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.task import OutputForm, Slots, Task
from dlprio_core.tasks.spans.candidates import slots_in
from dlprio_core.tasks.spans.labels import Spans, spans_in

SUMMARY_CLASSES = 64


class SpanTask(Task):
    name = "spans"
    title = "the marking of spans"
    plugin = __package__
    answer_kind = "spans"
    outputs_name = "candidates"
    specials = (UNUSABLE, UNSURE)
    has_loss = False
    points_into_inputs = True

    def output_form(self, outputs: FloatArray | None = None) -> OutputForm:
        return Slots()

    def predictions(self, scores: FloatArray, classes: Sequence[str]) -> Labels:
        slots, marks = slots_in(scores), [list[tuple[int, int, int]]() for _ in scores]
        rows, places = np.nonzero(slots[:, :, 4] > 0.5)
        found = np.rint(slots[rows, places, :3]).astype(np.int64).tolist()
        for row, (start, end, index) in zip(rows.tolist(), found, strict=True):
            marks[row].append((start, end, index))
        return Spans.of(marks, classes)

    def decode(self, text: str) -> object:
        return spans_in(text) or []

    def label_problem(self, text: str) -> str | None:
        return "its spans cannot be read" if spans_in(text) is None else None

    def caption(self, text: str) -> str:
        if (spans := spans_in(text)) is None:
            return text
        counts = Counter(span.label for span in spans).most_common()
        return ", ".join(f"{count} {name}" for name, count in counts) or "no spans"

    def summary(self, scores: FloatArray) -> FloatArray:
        """Say how much there is of each class."""
        slots, vectors = slots_in(scores), np.zeros((len(scores), SUMMARY_CLASSES + 1))
        rows, places = np.nonzero(slots[:, :, 3] > 0.01)
        classes = np.rint(slots[rows, places, 2]).astype(np.int64) % SUMMARY_CLASSES
        np.add.at(vectors, (rows, classes), slots[rows, places, 3])
        vectors[:, -1] = 0.1
        return np.sqrt(vectors, dtype=np.float32)

    def alternative(self, claim: str, answers: Labels, scores: FloatArray) -> str:
        """Merge the answers: make every change that half of them make, unless those overlap."""
        claimed, said = set(answers.parse([claim]).values[0]), answers.values[answers.present]
        changes = Counter(mark for marks in said for mark in claimed ^ set(marks))
        marks = sorted(claimed ^ {mark for mark, n in changes.items() if 2 * n >= len(said)})
        if set(marks) != claimed and all(a[1] <= b[0] for a, b in pairwise(marks)):
            return str(Spans.of([marks], answers.classes).texts()[0])
        others = (text for text in answers.texts() if text and text != claim)
        return next(others, None) or super().alternative(claim, answers, scores)
