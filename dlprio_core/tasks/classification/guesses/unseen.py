"""Making training items look like pool items, which the model has not seen."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, best_other, log_softmax, pick
from dlprio_core.tasks.classification.guesses.sources import class_shares

CLOSE_CALL = 0.3
"""A prediction is a close call if its lead is under this share of the mean lead."""
ERRORS_PER_CLOSE_CALL = 1.5
"""Measured on models that had memorised their training set: from 1.0 to 2.2."""
SOLVER_STEPS = 100


def class_shift(tried: FloatArray, labels: IntArray, asked: FloatArray) -> FloatArray:
    """Return the log ratio of each class's share of the pool to its share of train: (classes,).

    It reweights train until its mean probabilities are the pool's (Lipton et al. 2018), which
    needs no calibration. A class that is rare in train is the likeliest to be commoner in use.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import lsqr

    count, classes = tried.shape
    present, places = np.unique(labels, return_inverse=True)
    shares, gap = class_shares(labels, classes), asked.mean(axis=0) - tried.mean(axis=0)
    noise = 1 / count + 1 / len(asked) + 0.002 / classes
    freedom = np.maximum(0.3, 1 / (classes * shares[present]) - 1) / np.sqrt(noise)
    weights = (freedom[places] / count).astype(tried.dtype)
    joint = csr_array((weights, (places, np.arange(count)))) @ tried
    joint /= np.sqrt(shares)
    # A direct solution would take the cube of the number of classes.
    wanted = (gap / np.sqrt(shares)).astype(tried.dtype)
    steps = lsqr(joint.T, wanted, damp=1, iter_lim=SOLVER_STEPS)[0]
    change = np.zeros(classes)
    change[present] = freedom * steps
    return np.log(np.clip(1 + change, 0.2, 20))


def _margins(guess: FloatArray, classes: IntArray) -> FloatArray:
    return pick(guess, classes) - pick(guess, best_other(guess, classes))


def _leads(guess: FloatArray) -> FloatArray:
    return _margins(guess, guess.argmax(axis=1))


def memorised_share(tried: FloatArray, asked: FloatArray, counts: FloatArray) -> float:
    """Return the share of training items that the model gets right only because it has seen them.

    Training pushes its own items away from the boundaries, so it shows as fewer close calls in
    train than in the pool.
    """
    leads, pool_leads = _leads(tried), _leads(asked)
    in_train = np.average(leads < CLOSE_CALL * np.average(leads, weights=counts), weights=counts)
    in_pool = (pool_leads < CLOSE_CALL * pool_leads.mean()).mean()
    noise = np.sqrt(in_pool * (1 / len(tried) + 1 / len(asked)))
    return ERRORS_PER_CLOSE_CALL * max(0.0, float(in_pool - in_train - noise / 2))


def as_if_unseen(
    tried: FloatArray, asked: FloatArray, labels: IntArray, counts: FloatArray, share: float
) -> FloatArray:
    """Take from a guess at training items the head start that turns `share` of them wrong.

    What is left is scaled to be as sure of itself as the guess is in the pool.
    """
    margins = _margins(tried, labels)
    wrong = np.average(margins <= 0, weights=counts)
    level = min(0.9, wrong + share)
    start = np.quantile(margins, level, weights=counts, method="inverted_cdf") if share else 0
    lowered = tried.astype(np.float32)
    lowered[np.arange(len(labels)), labels] -= max(0, start)
    scale = _leads(asked).mean() / max(np.average(_leads(lowered), weights=counts), 1e-9)
    lowered *= np.clip(scale, 0.25, 4)
    return log_softmax(lowered)
