"""The boxes of many images, in one table."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.files import array_key, key_of
from dlprio_core.core.labels import Labels, LabelTexts
from dlprio_core.data.classes import positions
from dlprio_core.tasks.detection.geometry import Flat, Pairs, match, ranges

SAME_PLACE = 0.5
"""Two people's boxes are the same if no corner is this many pixels off."""
FOUND, AGREED = 0.5, 0.6
"""The overlap at which a prediction is right, and that at which two corrections agree."""
LARGEST = 1e7
WIDTH = 6
"""Of a row of the table: x1, y1, x2, y2, the confidence, and the class."""


def rows_in(text: str | None) -> list[list[Any]] | None:
    """Read a label's text: a class and four corners for each box, and perhaps a confidence."""
    try:
        rows = json.loads(text or "")
    except (ValueError, RecursionError):
        return None

    def is_box(row: object) -> bool:
        if not isinstance(row, list) or len(row) not in (5, 6) or not isinstance(row[0], str):
            return False
        return all(type(value) in (int, float) and abs(value) <= LARGEST for value in row[1:])

    return rows if isinstance(rows, list) and all(map(is_box, rows)) else None


def _short(value: float) -> float:
    return int(value) if value.is_integer() else value


def text_of(rows: Iterable[Sequence[Any]]) -> str:
    """Write boxes in the one form that the log stores."""
    each = ([row[0], *(_short(round(float(value), 2)) for value in row[1:])] for row in rows)
    return json.dumps(sorted(each), separators=(",", ":"), ensure_ascii=False)


def same_boxes(a: Flat, b: Flat, least: float | None = None) -> tuple[IntArray, IntArray]:
    """Pair off boxes of one class: in the same place, or else with the `least` overlap.

    By default a prediction needs only FOUND, and other boxes the same place.
    """

    def worth(pairs: Pairs) -> FloatArray:
        shared, i, j = pairs.overlap(), pairs.i, pairs.j
        is_predicted = ~(np.isnan(a.confidences[i]) & np.isnan(b.confidences[j]))
        is_near = shared >= least if least else is_predicted & (shared >= FOUND)
        is_same = (np.abs(a.corners[i] - b.corners[j]) < SAME_PLACE).all(axis=1)
        return np.where(pairs.same_class(), 2.0 * is_same + is_near * shared, 0)

    return match(a, b, worth)


@dataclass(frozen=True)
class Boxes(Labels):
    """`values` is (items, 2): where each item's boxes start in `table`, and how many there are."""

    table: FloatArray = field(default_factory=lambda: np.zeros((0, WIDTH)))

    @classmethod
    def of(cls, boxes: Flat, present: BoolArray, classes: Sequence[str]) -> Self:
        boxes = boxes.take(np.argsort(boxes.images, kind="stable"))
        counts = np.bincount(boxes.images, minlength=len(present))
        return cls(
            np.column_stack([np.cumsum(counts) - counts, counts]), present, classes, boxes.table
        )

    @property
    def counts(self) -> IntArray:
        return np.asarray(self.values[:, 1] * self.present)

    @cached_property
    def flat(self) -> Flat:
        images = np.repeat(np.arange(len(self)), self.counts)
        return Flat.of(images, self.table[ranges(self.values[:, 0], self.counts)])

    def texts(self) -> LabelTexts:
        texts, flat = np.full(len(self), None, object), self.flat
        each = zip(
            flat.classes.tolist(), flat.corners.tolist(), flat.confidences.tolist(), strict=True
        )
        rows = [
            [self.classes[c], *box, *([] if math.isnan(sure) else [sure])] for c, box, sure in each
        ]
        ends, counts = np.cumsum(self.counts).tolist(), self.counts.tolist()
        for item in np.flatnonzero(self.present).tolist():
            texts[item] = text_of(rows[ends[item] - counts[item] : ends[item]])
        return texts

    def parse(self, texts: Sequence[str | None]) -> Self:
        labels = [rows_in(text) if isinstance(text, str) else None for text in texts]
        known = positions({row[0] for rows in labels for row in rows or ()}, self.classes)
        present = [rows is not None and all(row[0] in known for row in rows) for rows in labels]
        table = [
            [*row[1:5], row[5] if row[5:] else np.nan, known[row[0]], item]
            for item, rows in enumerate(labels)
            if present[item]
            for row in rows or ()
        ]
        array = np.array(table, float).reshape(-1, WIDTH + 1)
        return self.of(
            Flat.of(array[:, -1].astype(np.int64), array), np.array(present, bool), self.classes
        )

    def _checked(self, box: Any) -> list[Any]:
        is_row = isinstance(box, list | tuple) and len(box) in (5, 6)
        if not is_row or not all(isinstance(v, Real) and abs(float(v)) <= LARGEST for v in box[1:]):
            raise DlprioError(
                f"{box!r} is not a box. Give dp.Box(class, x1, y1, x2, y2), in pixels."
            )
        if box[0] not in self.classes:
            hint = did_you_mean(str(box[0]), self.classes)
            raise DlprioError(f'"{box[0]}" is not one of the {len(self.classes)} classes.{hint}')
        if box[3] < box[1] or box[4] < box[2]:
            raise DlprioError(
                f"{box!r} ends before it starts. Give corners, not a width and height."
            )
        return [str(box[0]), *box[1:5]]

    def encode(self, answer: object) -> str:
        boxes = rows_in(answer) if isinstance(answer, str) else answer
        if not isinstance(boxes, list | tuple):
            raise DlprioError(f"{answer!r} is not a list of dp.Box. For an empty image, give [].")
        return text_of(map(self._checked, boxes))

    def _unlike(self, other: Labels, least: float | None) -> BoolArray:
        assert isinstance(other, Boxes)
        both = self.present & other.present
        even = both & (self.counts == other.counts)
        own, unlike = self.only(even).flat, both & ~even
        unlike[own.images[same_boxes(own, other.only(even).flat, least)[0] < 0]] = True
        return unlike

    def differs(self, other: Labels) -> BoolArray:
        return self._unlike(other, None)

    def camps(self, given: Labels, items: IntArray) -> IntArray:
        """Put answers that keep the label in camp 0, and each correction with the first like it."""
        camps = np.where(self.differs(given) | (self.present & ~given.present), -1, 0)
        # Corrections are alike only if they leave the same boxes alone.
        before = as_boxes(given).flat
        kept = self.of(
            before.take(same_boxes(before, self.flat)[0] >= 0), self.present, self.classes
        )
        untouched = kept.texts()
        while len(waiting := np.flatnonzero(camps < 0)):
            _, firsts, groups = np.unique(items[waiting], return_index=True, return_inverse=True)
            unlike = self.take(waiting)._unlike(self.take(waiting[firsts[groups]]), AGREED)
            unlike |= untouched[waiting] != untouched[waiting[firsts[groups]]]
            camps[waiting[~unlike]] = camps.max(initial=0) + 1
        return camps

    def merged(self, groups: IntArray, count: int) -> Self:
        """Average each box of a group's first answer with its partners in the others."""
        named, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
        leading, own = self.take(firsts), self.flat
        partners = same_boxes(own, self.take(firsts[places]).flat, AGREED)[0]
        copies = ranges(
            np.cumsum(leading.counts)[places] - leading.counts[places], leading.counts[places]
        )
        targets, boxes = copies[partners[partners >= 0]], leading.flat
        totals = np.zeros_like(boxes.corners)
        np.add.at(totals, targets, own.corners[partners >= 0])
        means = totals / np.bincount(targets, minlength=len(totals))[:, None]
        boxes = boxes._replace(images=named[boxes.images], corners=means)
        return self.of(boxes, np.isin(np.arange(count), named), self.classes)

    def mentions(self, indices: Sequence[int]) -> BoolArray:
        return np.isin(np.arange(len(self)), self.flat.images[np.isin(self.flat.classes, indices)])

    def key(self) -> str:
        return key_of(array_key(self.present), array_key(self.counts), array_key(self.flat.table))

    def or_else(self, other: Labels) -> Self:
        assert isinstance(other, Boxes)
        behind = other.values + np.array([len(self.table), 0])
        values = np.where(self.present[:, None], self.values, behind)
        table = np.vstack([self.table, other.table])
        return replace(self, values=values, present=self.present | other.present, table=table)


def as_boxes(labels: Labels) -> Boxes:
    assert isinstance(labels, Boxes)
    return labels
