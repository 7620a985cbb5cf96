"""How many of a classifier's surest labels can be accepted, given a random sample of its results.

It is a fixed-sequence test, as in Learn then Test (Angelopoulos et al. 2021), from two starts.
"""

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray

RISK = 0.05


def _allowed_errors(audited: IntArray, others: IntArray, precision: float, risk: float) -> IntArray:
    """Return the most errors among the audited that still vouch for the others; -1 if none do."""
    from scipy.stats import hypergeom

    too_many = np.floor((1 - precision) * others + 1e-9) + 1
    low, high = np.full(len(audited), -1), np.ceil((1 - precision) * audited).astype(np.int64)
    while (low < high).any():
        errors = (low + high + 1) // 2
        passes = hypergeom.cdf(errors, audited + others, errors + too_many, audited) <= risk
        is_open = low < high
        low = np.where(is_open & passes, errors, low)
        high = np.where(is_open & ~passes, errors - 1, high)
    return np.where(others > 0, low, -1)


def lowest_confidence(
    sampled: FloatArray, right: BoolArray, others: FloatArray, precision: float
) -> float:
    """Return the confidence from which `precision` of the others are right; infinity if none.

    `sampled` and `others` are confidences. The answer is wrong at most RISK of the time.
    """
    if not len(sampled) or not len(others):
        return np.inf
    order = np.argsort(-sampled, kind="stable")
    sampled, errors = sampled[order], np.cumsum(~right[order])
    ends = np.flatnonzero(np.r_[sampled[1:] < sampled[:-1], True])  # ties stay together
    bars = np.r_[sampled[ends[:-1]], -np.inf]
    covered = len(others) - np.asarray(np.searchsorted(np.sort(others), bars))
    allowed = _allowed_errors(ends + 1, covered, precision, RISK / 2)
    # The steps are where one more error is allowed. They do not depend on the answers.
    steps = np.flatnonzero(np.diff(np.maximum.accumulate(np.r_[-1, allowed])))
    steps, lowest = np.union1d(steps, [len(ends) - 1]), np.inf
    for tried in (steps, steps[ends[steps] >= len(sampled) / 2]):
        passed = tried[np.logical_and.accumulate(errors[ends[tried]] <= allowed[tried])]
        lowest = min(lowest, bars[passed].min(initial=np.inf))
    return float(lowest)


def fewest_audits(precision: float) -> int:
    """Return how many must be right, without one error, to vouch for very many others."""
    return int(np.ceil(np.log(RISK / 2) / np.log(precision)))
