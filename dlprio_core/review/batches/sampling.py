"""Drawing audit items with known probabilities, and hiding them in a batch."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray

EVEN_SHARE = 0.25
"""When measuring, this much of the probability is spread evenly, in case the ranker is wrong."""


def measuring_weights(chances: FloatArray) -> FloatArray:
    """Weigh each item by the spread of its outcome, which gives the least variance."""
    spread = np.sqrt(chances * (1 - chances)) + 1e-12
    return EVEN_SHARE + (1 - EVEN_SHARE) * spread / spread.mean()


def draw_probabilities(weights: FloatArray, count: int) -> FloatArray:
    """Return probabilities in proportion to the weights, at most 1, that add up to `count`."""
    certain = np.zeros(len(weights), bool)
    while not certain.all():
        scaled = weights * (count - certain.sum()) / weights[~certain].sum()
        if not (over := ~certain & (scaled >= 1)).any():
            return np.where(certain, 1.0, scaled)
        certain |= over
    return np.ones(len(weights))


def systematic(
    probabilities: FloatArray, chances: FloatArray, generator: np.random.Generator
) -> IntArray:
    """Draw with exactly these probabilities, spread evenly from likely finds to unlikely ones.

    It comes in random order, so that any first part of it is a fair sample too.
    """
    order = generator.permutation(len(chances))  # so that ties fall in no pattern of the data's
    order = order[np.argsort(chances[order], kind="stable")]
    ends = np.cumsum(probabilities[order])
    marks = generator.random() + np.arange(round(float(ends[-1])))
    places = np.searchsorted(ends, marks, side="right").clip(max=len(order) - 1)
    return generator.permutation(order[np.unique(places)])


def shuffled_in(ranked: IntArray, audit: IntArray, generator: np.random.Generator) -> IntArray:
    """Return the ranked rows in their order, with the audit rows at random places among them."""
    is_audit = generator.permutation(len(ranked) + len(audit)) < len(audit)
    rows = np.empty(len(is_audit), np.int64)
    rows[is_audit], rows[~is_audit] = audit, ranked
    return rows
