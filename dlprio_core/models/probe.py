"""A linear probe on embeddings, and the projection that makes it quick."""

import warnings
from dataclasses import dataclass

import numpy as np

from dlprio_core.arrays import FloatArray, IntArray, chunks, unit_rows

FOLDS = 5
SAMPLE = 10_000
PROBE_WIDTH = 512
UNSEEN = -12.0
"""The lowest log-probability, and that of a class without examples."""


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
        """(items, any) -> (items, width), with a total variance of 1.

        Half whitened: a few strong axes, such as brightness, would otherwise drown the rest.
        """
        spread = np.sqrt(self.variances)
        axes = self.axes / np.sqrt(spread * spread.sum())
        parts = chunks(np.arange(len(vectors)), SAMPLE)
        return np.concatenate([(unit_rows(vectors[rows]) - self.centre) @ axes for rows in parts])


def probe_log_probs(
    known: FloatArray, labels: IntArray, queries: FloatArray, classes: int
) -> FloatArray:
    """A class-balanced logistic regression on projected vectors: -> (queries, classes)."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    result = np.full((len(queries), classes), UNSEEN, np.float32)
    seen = np.unique(labels)
    if len(seen) < 2 or not len(queries):
        result[:, seen] = 0
        return result
    model = LogisticRegression(C=3.0, class_weight="balanced", max_iter=60, tol=1e-4)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(known, labels)
    result[:, seen] = np.log(np.maximum(model.predict_proba(queries), np.exp(UNSEEN)))
    return result


def stratified_folds(labels: IntArray, seed: int) -> IntArray:
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    folds = np.empty(len(labels), np.int64)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % FOLDS
    return folds


def out_of_fold_log_probs(
    vectors: FloatArray, labels: IntArray, classes: int, folds: IntArray, rows: IntArray
) -> FloatArray:
    """Score `rows`, each by a probe that never saw its fold. Items labelled -1 teach nothing."""
    result = np.empty((len(rows), classes), np.float32)
    for fold in np.unique(folds[rows]):
        held, teach = folds[rows] == fold, (folds != fold) & (labels >= 0)
        result[held] = probe_log_probs(vectors[teach], labels[teach], vectors[rows[held]], classes)
    return result
