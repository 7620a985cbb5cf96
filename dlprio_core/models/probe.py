"""A class-balanced linear probe on embeddings."""

import warnings

import numpy as np

from dlprio_core.arrays import FloatArray, IntArray, unit_rows

FOLDS = 4
UNSEEN = -12.0
"""The log-probability of a class that had no examples."""


def probe_log_probs(
    known: FloatArray, labels: IntArray, queries: FloatArray, classes: int
) -> FloatArray:
    """Fit on (known, labels), and score (queries, width) -> (queries, classes)."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    result = np.full((len(queries), classes), UNSEEN, np.float32)
    seen = np.unique(labels)
    if len(seen) < 2 or not len(queries):
        result[:, seen] = 0
        return result
    known = unit_rows(known)
    centre = known.mean(axis=0)
    scale = max(float(np.sqrt(known.var(axis=0).sum())), 1e-6)
    model = LogisticRegression(C=3.0, class_weight="balanced", max_iter=100, tol=1e-3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit((known - centre) / scale, labels)
    probs = model.predict_proba((unit_rows(queries) - centre) / scale)
    result[:, seen] = np.log(np.maximum(probs, np.exp(UNSEEN)))
    return result


def out_of_fold_log_probs(
    vectors: FloatArray, labels: IntArray, classes: int, seed: int
) -> FloatArray:
    """Score each item by a probe that never saw it. Items labelled -1 teach nothing."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    folds = np.empty(len(labels), np.int64)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % FOLDS
    result = np.empty((len(labels), classes), np.float32)
    for fold in range(FOLDS):
        held, teach = folds == fold, (folds != fold) & (labels >= 0)
        result[held] = probe_log_probs(vectors[teach], labels[teach], vectors[held], classes)
    return result
