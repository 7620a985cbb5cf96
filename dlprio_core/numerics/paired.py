"""Comparing two models on the same items."""

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray


def paired_interval(
    first: FloatArray | BoolArray, second: FloatArray | BoolArray
) -> tuple[float, float, float]:
    """Return the mean of first - second over the same items, and its 95% interval."""
    differences = first.astype(np.float64) - second
    mean = float(differences.mean())
    most = np.inf
    if np.isin([first, second], (0, 1)).all():  # a few hits that agree must not look like proof
        differences, most = np.r_[differences, 1, -1], 1.0
    half = 1.96 * float(differences.std(ddof=1)) / len(differences) ** 0.5
    return mean, max(mean - half, -most), min(mean + half, most)
