"""The stand-in for a missing model: a logistic regression for each tag."""

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray
from dlprio_core.core.labels import Labels
from dlprio_core.numerics.descent import descend
from dlprio_core.numerics.odds import logit, sigmoid
from dlprio_core.numerics.probe import FOLDS

C, STEPS, TOLERANCE, MOST_CELLS = 10.0, 60, 1e-4, 20_000_000


def _fitted(vectors: FloatArray, has: BoolArray) -> FloatArray:
    """Return each tag's slopes, and last its bias: (tags, width + 1)."""
    used = np.column_stack([vectors, np.ones(len(vectors))]).astype(np.float32)
    rates = (has.sum(axis=0) + 0.5) / (len(has) + 1)
    start = np.zeros((has.shape[1], used.shape[1]), np.float32)
    start[:, -1] = logit(rates, 1e-6)
    curvature = np.outer(rates * (1 - rates), np.square(used).sum(axis=0)) + 1 / C
    scale = (curvature**-0.5).astype(np.float32)  # so that every tag converges as soon

    def loss(steps: FloatArray) -> tuple[float, FloatArray]:
        moves = steps * scale
        logits = used @ (start + moves).T
        total = (np.logaddexp(0, logits) - has * logits).sum(dtype=float)
        gradient = (sigmoid(logits) - has).T @ used + moves / C
        return total + float(np.square(moves).sum()) / (2 * C), gradient * scale

    return np.asarray(start + scale * descend(loss, np.zeros_like(start), STEPS, TOLERANCE))


def _stand_in(
    known: FloatArray, labels: Labels, others: FloatArray | None, seed: int, device: str
) -> FloatArray:
    order = np.random.default_rng(seed).permutation(len(known))
    taught = order[labels.present[order]][: MOST_CELLS // len(labels.classes)]
    folds = np.argsort(order) % FOLDS

    def scored(vectors: FloatArray, left_out: int) -> FloatArray:
        rows = taught[folds[taught] != left_out]
        weights = _fitted(known[rows], labels.values[rows])
        return np.asarray(vectors @ weights[:, :-1].T + weights[:, -1], np.float32)

    if others is not None:
        return scored(others, -1)
    scores = np.zeros((len(known), len(labels.classes)), np.float32)
    for fold in range(FOLDS):
        scores[folds == fold] = scored(known[folds == fold], fold)
    return scores


STAND_IN = _stand_in
