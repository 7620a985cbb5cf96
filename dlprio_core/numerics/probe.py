"""A linear probe on embeddings, and the projection that makes it quick."""

from dataclasses import dataclass

import numpy as np

from dlprio_core.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    by_blocks,
    chunks,
    class_members,
    log_softmax,
    unit_rows,
)
from dlprio_core.numerics.logistic import fit_logistic

FOLDS = 5
SAMPLE = 10_000
PROBE_WIDTH = 512
UNSEEN = -12.0
"""The lowest log-probability, and that of a class without examples."""
MOST_TAUGHT = 100_000
"""A linear model gains little from more."""


@dataclass(frozen=True)
class Projection:
    """The principal axes of vectors scaled to length 1, strongest first."""

    centre: FloatArray
    axes: FloatArray
    variances: FloatArray

    @classmethod
    def fit(cls, vectors: FloatArray, width: int) -> "Projection":
        rows = np.random.default_rng(0).permutation(len(vectors))[:SAMPLE]
        sample = unit_rows(vectors[np.sort(rows)])
        centre = sample.mean(axis=0)
        sample -= centre
        if len(sample) < sample.shape[1]:
            _, lengths, across = np.linalg.svd(sample, full_matrices=False)
            variances, axes = lengths**2, across.T
        else:
            variances, axes = (part[..., ::-1] for part in np.linalg.eigh(sample.T @ sample))
        kept = np.maximum(variances[:width] / len(sample), 1e-12)
        return cls(centre, np.ascontiguousarray(axes[:, :width]), kept)

    def apply(self, vectors: FloatArray) -> FloatArray:
        """Project to a total variance of 1: (items, any) -> (items, width).

        Half whitened: a few strong axes, such as brightness, would otherwise drown the rest.
        """
        spread = np.sqrt(self.variances)
        axes = self.axes / np.sqrt(spread * spread.sum())
        return by_blocks(lambda p: (unit_rows(vectors[p]) - self.centre) @ axes, len(vectors), 128)


def _probes(
    vectors: FloatArray, labels: IntArray, teaching: BoolArray, classes: int
) -> tuple[FloatArray, FloatArray]:
    """Fit a class-balanced logistic regression for each column of `teaching` (items, probes)."""
    rows = np.flatnonzero(teaching.any(axis=1))
    if len(rows) > MOST_TAUGHT:  # rare classes keep all of theirs
        rows = np.random.default_rng(0).permutation(rows)
        place = np.empty(len(rows))
        for members in class_members(labels[rows]):
            place[members] = np.arange(len(members))
        rows = np.sort(rows[np.argsort(place, kind="stable")[:MOST_TAUGHT]])
    known = vectors if len(rows) == len(vectors) else vectors[rows]
    return fit_logistic(known, labels[rows], teaching[rows], classes)


def _log_probs(queries: FloatArray, slopes: FloatArray, bias: FloatArray) -> FloatArray:
    return np.maximum(log_softmax(queries @ slopes + bias), np.float32(UNSEEN))


def probe_log_probs(
    known: FloatArray, labels: IntArray, queries: FloatArray, classes: int, device: str = "cpu"
) -> FloatArray:
    """Score by a class-balanced logistic regression on projected vectors: (queries, classes)."""
    (slopes,), (bias,) = _probes(known, labels, np.ones((len(known), 1), bool), classes)
    return by_blocks(lambda part: _log_probs(queries[part], slopes, bias), len(queries), classes)


def stratified_folds(labels: IntArray, seed: int) -> IntArray:
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    folds = np.empty(len(labels), np.int64)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % FOLDS
    return folds


def out_of_fold_log_probs(
    vectors: FloatArray,
    labels: IntArray,
    classes: int,
    folds: IntArray,
    rows: IntArray,
    device: str = "cpu",
) -> FloatArray:
    """Score `rows`, each by a probe that never saw its fold. Items labelled -1 teach nothing."""
    result = np.empty((len(rows), classes), np.float32)
    held = np.unique(folds[rows])
    if not len(held):
        return result
    teaching = (folds[:, None] != held) & (labels >= 0)[:, None]
    for fold, slopes, bias in zip(held, *_probes(vectors, labels, teaching, classes), strict=True):
        for part in chunks(np.flatnonzero(folds[rows] == fold), 2048):
            result[part] = _log_probs(vectors[rows[part]], slopes, bias)
    return result
