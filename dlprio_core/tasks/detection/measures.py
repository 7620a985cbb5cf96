"""Errors by kind and class, and average precision."""

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import FloatArray
from dlprio_core.tasks.detection.changes import Kind, changes
from dlprio_core.tasks.detection.geometry import (
    Flat,
    Pairs,
    areas,
    best_of,
    match,
    shared_areas,
)
from dlprio_core.tasks.detection.labels import FOUND, Boxes

KINDS = [kind for kind in Kind if kind]
RECALLS = np.linspace(0, 1, 101)


def errors(claims: Boxes, answers: Boxes) -> pd.DataFrame:
    """Count the claims' errors in the answered images, by class (rows) and kind (columns)."""
    both = claims.present & answers.present
    before, after = claims.only(both).flat, answers.only(both).flat
    became, counts = changes(before, after), np.zeros((len(claims.classes), len(Kind)), np.int64)
    np.add.at(counts, (before.classes, became.kinds), 1)
    np.add.at(counts[:, Kind.MISSING], after.classes[became.added], 1)
    table = pd.DataFrame(counts[:, KINDS], list(claims.classes), [kind.title for kind in KINDS])
    return table[table.any(axis=1)]


def average_precisions(found: Flat, truth: Flat, crowds: Flat) -> dict[int, float]:
    """Return COCO's average precision at an overlap of FOUND, for each class that has an object."""

    def worth(pairs: Pairs) -> FloatArray:
        shared = pairs.overlap()
        fits = (shared >= FOUND) & pairs.same_class()
        return np.where(fits, found.confidences[pairs.i] + 1e-9 * shared, 0)

    def within(pairs: Pairs) -> FloatArray:
        own = found.corners[pairs.i]
        inside = shared_areas(own, crowds.corners[pairs.j]) / (areas(own) + 1e-9)
        return np.where(pairs.same_class(), inside, 0)

    hits = match(found, truth, worth)[0] >= 0
    order = np.argsort(-found.confidences, kind="stable")
    order = order[(hits | (best_of(found, crowds, within) < FOUND))[order]]
    results = {}
    for index, count in zip(*np.unique(truth.classes, return_counts=True), strict=True):
        so_far = np.cumsum(hits[order[found.classes[order] == index]])
        best = np.maximum.accumulate(np.r_[so_far / np.arange(1, len(so_far) + 1), 0][::-1])[::-1]
        results[int(index)] = float(best[np.searchsorted(so_far / count, RECALLS)].mean())
    return results
