"""Keeping a batch from being flooded by near-copies of one item."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, chunks
from dlprio_core.numerics.kernel import squared_distances

MOST_COPIES = 3
SAMPLE = 2000
NEARNESS = 0.45
"""Near-copies are closer than this share of the usual distance to a nearest neighbour."""


def copy_radius(vectors: FloatArray) -> float:
    """Estimate how close near-copies are, from a sample in which most have lost their twins."""
    rows = np.random.default_rng(0).choice(len(vectors), min(SAMPLE, len(vectors)), replace=False)
    sample = np.unique(vectors[np.sort(rows)], axis=0)
    if len(sample) < 2:
        return 0.0
    sample = sample - sample.mean(axis=0)
    distances = squared_distances(sample, sample)
    np.fill_diagonal(distances, np.inf)
    return NEARNESS * float(np.sqrt(max(0, np.quantile(distances.min(axis=1), 0.6))))


def varied(ranked: IntArray, size: int, vectors: FloatArray, radius: float) -> IntArray:
    """Take the first `size` of `ranked`, passing over an item once MOST_COPIES like it are in.

    Items passed over keep their place in the queue, and fill the batch if nothing else can.
    """
    taken: list[int] = []
    for part in chunks(np.arange(len(ranked)), 2 * size):
        candidates = vectors[ranked[np.r_[taken, part].astype(np.int64)]]
        candidates = candidates - candidates.mean(axis=0)
        before = len(taken)
        close = squared_distances(candidates[before:], candidates) <= radius**2
        copies = close[:, :before].sum(axis=1)
        for index in np.flatnonzero(copies < MOST_COPIES):
            if copies[index] < MOST_COPIES:
                taken.append(int(part[index]))
                copies += close[:, before + index]
            if len(taken) == size:
                return ranked[taken]
    passed_over = np.setdiff1d(np.arange(len(ranked)), taken)
    return ranked[np.r_[taken, passed_over].astype(np.int64)[:size]]
