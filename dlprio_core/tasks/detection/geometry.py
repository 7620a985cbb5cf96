"""Boxes as (boxes, 4) arrays of x1, y1, x2, y2, and matching them across very many images."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray

MOST_PAIRS = 100_000
"""Compared at a time."""


class Flat(NamedTuple):
    """Boxes one by one, in the order of their images."""

    images: IntArray
    corners: FloatArray
    confidences: FloatArray
    """NaN for a box that is no prediction."""
    classes: IntArray

    @classmethod
    def of(cls, images: IntArray, table: FloatArray) -> "Flat":
        return cls(images, table[:, :4], table[:, 4], np.rint(table[:, 5]).astype(np.int64))

    def take(self, which: IntArray | BoolArray) -> "Flat":
        return Flat._make(each[which] for each in self)

    def then(self, others: "Flat") -> "Flat":
        return Flat._make(map(np.concatenate, zip(self, others, strict=True)))

    @property
    def table(self) -> FloatArray:
        return np.column_stack([self.corners, self.confidences, self.classes])


def sides(corners: FloatArray) -> FloatArray:
    return corners[:, 2:] - corners[:, :2]


def areas(corners: FloatArray) -> FloatArray:
    return np.asarray(sides(corners).clip(0).prod(axis=1))


def shared_areas(a: FloatArray, b: FloatArray) -> FloatArray:
    widths = np.minimum(a[:, 2], b[:, 2]) - np.maximum(a[:, 0], b[:, 0])
    heights = np.minimum(a[:, 3], b[:, 3]) - np.maximum(a[:, 1], b[:, 1])
    return np.asarray(widths.clip(0) * heights.clip(0))


def overlaps(a: FloatArray, b: FloatArray) -> FloatArray:
    """Intersection over union of each box of `a` with the same row of `b`."""
    shared = shared_areas(a, b)
    return np.asarray(shared / np.maximum(areas(a) + areas(b) - shared, 1e-9))


def ranges(starts: IntArray, counts: IntArray) -> IntArray:
    """Join the runs of numbers that have these starts and lengths."""
    return np.asarray(
        np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)
    )


class Pairs(NamedTuple):
    """Boxes `i` of `a`, each with the box `j` of `b`."""

    a: Flat
    b: Flat
    i: IntArray
    j: IntArray

    def overlap(self) -> FloatArray:
        return overlaps(self.a.corners[self.i], self.b.corners[self.j])

    def same_class(self) -> BoolArray:
        return np.asarray(self.a.classes[self.i] == self.b.classes[self.j])


Worth = Callable[[Pairs], FloatArray]
"""Rates pairs of boxes. A pair of 0 or less is not allowed."""


def _sharing_images(a: IntArray, b: IntArray) -> Iterator[tuple[IntArray, IntArray]]:
    """Yield every pair of boxes that share an image, by whole images. Both list those in order."""
    starts = np.searchsorted(b, a)
    counts = np.searchsorted(b, a, side="right") - starts
    ends = np.searchsorted(np.cumsum(counts), np.arange(MOST_PAIRS, counts.sum(), MOST_PAIRS))
    for block in np.split(np.arange(len(a)), np.unique(np.searchsorted(a, a[ends]))):
        yield np.repeat(block, counts[block]), ranges(starts[block], counts[block])


def best_of(a: Flat, b: Flat, worth: Worth) -> FloatArray:
    """Return for each box of `a` the most that a box of `b` in its image is worth; at least 0."""
    best = np.zeros(len(a.images))
    for first, second in _sharing_images(a.images, b.images):
        np.maximum.at(best, first, worth(Pairs(a, b, first, second)))
    return best


def match(a: Flat, b: Flat, worth: Worth) -> tuple[IntArray, IntArray]:
    """Pair boxes off greedily, the best pairs first. Returns each side's partners, or -1."""
    of_a, of_b = np.full(len(a.images), -1), np.full(len(b.images), -1)
    for first, second in _sharing_images(a.images, b.images):
        values = worth(Pairs(a, b, first, second))
        order = np.flatnonzero(values > 0)
        order = order[np.argsort(-values[order], kind="stable")]
        first, second = first[order], second[order]
        while len(first):  # a pair that is the best for both of its boxes cannot be beaten
            ours, theirs = (np.unique(side, return_index=True)[1] for side in (first, second))
            won = np.intersect1d(ours, theirs, assume_unique=True)
            of_a[first[won]], of_b[second[won]] = second[won], first[won]
            free = (of_a[first] < 0) & (of_b[second] < 0)
            first, second = first[free], second[free]
    return of_a, of_b
