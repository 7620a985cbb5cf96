"""Kernel ridge regression whose leave-one-out predictions cost no more than one fit."""

import numpy as np

from dlprio_core.arrays import FloatArray, IntArray, chunks

LANDMARKS = 1500
MOST_TEACHERS = 40_000
RIDGES = (0.003, 0.03, 0.3, 3.0)


def squared_distances(a: FloatArray, b: FloatArray) -> FloatArray:
    return np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T


class KernelRidge:
    """A Gaussian kernel through a sample of landmarks (Williams and Seeger 2001).

    `vectors` have a total variance of about 1. `taught` is those of `teachers` that it fits.
    """

    def __init__(self, vectors: FloatArray, teachers: IntArray, seed: int) -> None:
        shuffled = np.random.default_rng(seed).permutation(teachers)
        self.vectors, self.taught = vectors, np.sort(shuffled[:MOST_TEACHERS])
        self._landmarks = vectors[shuffled[:LANDMARKS]]
        among = self._kernel(self._landmarks).astype(np.float64)
        root = np.linalg.cholesky(among + 1e-3 * np.eye(len(among)))
        self._axes = np.linalg.inv(root).T.astype(np.float32)
        features = self._kernel(vectors[self.taught]) @ self._axes
        self._strengths, turn = np.linalg.eigh(features.T @ features)
        self._features, self._axes = features @ turn, self._axes @ turn

    def _kernel(self, vectors: FloatArray) -> FloatArray:
        return np.exp(-0.7 * squared_distances(vectors, self._landmarks))

    def left_out(self, targets: FloatArray) -> FloatArray:
        """(taught, width) -> (items, width), each item as the others alone predict it.

        The ridge is the one whose predictions come closest to the targets.
        """
        mean, squares = targets.mean(axis=0), np.square(self._features)
        centred = (targets - mean).astype(np.float32)
        along = self._features.T @ centred

        def fit(ridge: float) -> tuple[FloatArray, FloatArray]:
            shrink = 1 / (np.maximum(self._strengths, 0) + np.float32(ridge))
            leverage = np.minimum(squares @ shrink, 0.999)[:, None]
            fitted = self._features @ (along * shrink[:, None])
            return (fitted - leverage * centred) / (1 - leverage) + mean, shrink

        alone, shrink = min(map(fit, RIDGES), key=lambda pair: np.square(pair[0] - targets).sum())
        slopes = self._axes @ (along * shrink[:, None])
        result = np.empty((len(self.vectors), targets.shape[1]), np.float32)
        result[self.taught] = alone
        for rows in chunks(np.setdiff1d(np.arange(len(result)), self.taught), 8192):
            result[rows] = self._kernel(self.vectors[rows]) @ slopes + mean
        return result
