"""A linear probe on embeddings, and the projection that makes it quick."""

from dataclasses import dataclass

import numpy as np

from dlprio_core.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    class_members,
    log_softmax,
    unit_rows,
)
from dlprio_core.numerics.axes import principal_axes
from dlprio_core.numerics.logistic import fit_logistic
from dlprio_core.numerics.threads import by_threads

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
    whitening: float = 0.5
    """From 0 for none to 1. With none, a few strong axes, such as brightness, drown the rest."""

    @classmethod
    def fit(cls, vectors: FloatArray, width: int) -> "Projection":
        rows = np.random.default_rng(0).permutation(len(vectors))[:SAMPLE]
        sample = unit_rows(vectors[np.sort(rows)])
        centre = sample.mean(axis=0)
        sample -= centre
        variances, axes = principal_axes(sample, width)
        return cls(centre, axes, np.maximum(variances, 1e-12))

    @property
    def matrix(self) -> FloatArray:
        spread = self.variances**self.whitening
        return np.asarray(self.axes / np.sqrt(spread * (self.variances / spread).sum()))

    def apply(self, vectors: FloatArray) -> FloatArray:
        """Project to a total variance of 1: (items, any) -> (items, width)."""
        axes = self.matrix
        return by_threads(lambda p: (unit_rows(vectors[p]) - self.centre) @ axes, len(vectors), 256)


@dataclass(frozen=True)
class _Probe:
    """Slopes (width, seen) and a bias for only the classes `seen`, which may be few of them."""

    slopes: FloatArray
    bias: FloatArray
    seen: IntArray
    classes: int

    def log_probs(self, vectors: FloatArray, rows: IntArray) -> FloatArray:
        def scored(part: slice) -> FloatArray:
            result = np.full((len(rows[part]), self.classes), UNSEEN, np.float32)
            logits = vectors[rows[part]] @ self.slopes + self.bias
            result[:, self.seen] = np.maximum(log_softmax(logits), UNSEEN)
            return result

        return by_threads(scored, len(rows), int(np.clip(self.classes, 128, 1024)))


def _probes(
    vectors: FloatArray, labels: IntArray, teaching: BoolArray, classes: int, device: str
) -> list[_Probe]:
    """Fit a class-balanced logistic regression for each column of `teaching` (items, probes)."""
    rows = np.flatnonzero(teaching.any(axis=1))
    if len(rows) > MOST_TAUGHT:  # rare classes keep all of theirs
        rows = np.random.default_rng(0).permutation(rows)
        place = np.empty(len(rows))
        for members in class_members(labels[rows]):
            place[members] = np.arange(len(members))
        rows = np.sort(rows[np.argsort(place, kind="stable")[:MOST_TAUGHT]])
    known = vectors if len(rows) == len(vectors) else vectors[rows]
    seen = np.unique(labels[rows]) if len(rows) else np.arange(classes)
    places = np.searchsorted(seen, labels[rows])
    fits = fit_logistic(known, places, teaching[rows], len(seen), device)
    return [_Probe(slopes, bias, seen, classes) for slopes, bias in zip(*fits, strict=True)]


def probe_log_probs(
    known: FloatArray, labels: IntArray, queries: FloatArray, classes: int, device: str = "cpu"
) -> FloatArray:
    """Score by a class-balanced logistic regression on projected vectors: (queries, classes)."""
    (probe,) = _probes(known, labels, np.ones((len(known), 1), bool), classes, device)
    return probe.log_probs(queries, np.arange(len(queries)))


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
    for fold, probe in zip(held, _probes(vectors, labels, teaching, classes, device), strict=True):
        places = np.flatnonzero(folds[rows] == fold)
        result[places] = probe.log_probs(vectors, rows[places])
    return result
