"""A logistic regression that starts from given log-odds, with an offset for each class."""

from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray

MOST_ROWS, ROUNDS = 200_000, 12


def sigmoid(log_odds: FloatArray) -> FloatArray:
    return np.asarray(1 / (1 + np.exp(-np.clip(log_odds, -30, 30))))


def logit(chances: FloatArray, margin: float = 1e-3) -> FloatArray:
    safe = np.clip(chances, margin, 1 - margin)
    return np.asarray(np.log(safe / (1 - safe)))


class Terms(NamedTuple):
    """What each row's log-odds are made of."""

    start: FloatArray
    features: FloatArray
    spreads: FloatArray
    """Each feature's weight is taken to lie about this far from 0."""
    classes: IntArray
    class_spread: float = 0.5


def refitted(terms: Terms, rows: IntArray, outcomes: BoolArray) -> FloatArray:
    """Return every row's log-odds, having learnt the outcomes of some."""
    step = 1 + len(rows) // MOST_ROWS
    rows, seen = rows[::step], outcomes[::step]
    start, features, classes = terms.start[rows], terms.features[rows], terms.classes[rows]
    weights, offsets = np.zeros(features.shape[1]), np.zeros(terms.classes.max(initial=0) + 1)
    precisions, count = np.asarray(terms.spreads, float) ** -2, len(offsets)

    def errors() -> tuple[FloatArray, FloatArray]:
        chances = sigmoid(start + features @ weights + offsets[classes])
        return seen - chances, chances * (1 - chances)

    for _ in range(ROUNDS if len(seen) else 0):  # Newton's steps, kept short
        error, slope = errors()
        move = np.linalg.solve(
            features.T * slope @ features + np.diag(precisions),
            error @ features - precisions * weights,
        )
        weights += move / max(1, np.abs(move).max())
        error, slope = errors()
        pull = np.bincount(classes, error, count) - offsets / terms.class_spread**2
        curvature = np.bincount(classes, slope, count) + terms.class_spread**-2
        offsets += (pull / curvature).clip(-1, 1)
    moved = terms.features @ weights.astype(terms.features.dtype)
    return np.asarray(terms.start + moved + offsets[terms.classes])
