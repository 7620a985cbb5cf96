"""Errors by kind and class, and average precision."""

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.tasks.detection.changes import Kind, changes
from dlprio_core.tasks.detection.geometry import areas, best_of, match, overlaps, shared_areas
from dlprio_core.tasks.detection.labels import FOUND, Boxes, Flat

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


def average_precisions(
    found: Flat, truth: Flat, crowds: Flat, least: float = FOUND
) -> dict[int, float]:
    """Return COCO's average precision at one overlap, for each class that has an object."""

    def worth(i: IntArray, j: IntArray) -> FloatArray:
        shared = overlaps(found.corners[i], truth.corners[j])
        fits = (shared >= least) & (found.classes[i] == truth.classes[j])
        return np.asarray(fits * (found.confidences[i] + 1e-9 * shared))

    def within(i: IntArray, j: IntArray) -> FloatArray:
        inside = shared_areas(found.corners[i], crowds.corners[j]) / (
            areas(found.corners[i]) + 1e-9
        )
        return np.asarray(inside * (found.classes[i] == crowds.classes[j]))

    hits = match(found.images, truth.images, worth)[0] >= 0
    order = np.argsort(-found.confidences, kind="stable")
    order = order[(hits | (best_of(found.images, crowds.images, within) < least))[order]]
    results = {}
    for index, count in zip(*np.unique(truth.classes, return_counts=True), strict=True):
        so_far = np.cumsum(hits[order[found.classes[order] == index]])
        best = np.maximum.accumulate(np.r_[so_far / np.arange(1, len(so_far) + 1), 0][::-1])[::-1]
        results[int(index)] = float(best[np.searchsorted(so_far / count, RECALLS)].mean())
    return results
