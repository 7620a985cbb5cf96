"""Kernel ridge regression whose leave-one-out predictions cost no more than one fit."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, by_blocks, chunks, row_blocks

LANDMARKS = 1500
MOST_TEACHERS, TRIAL_ITEMS = 40_000, 2000
RIDGES = (0.003, 0.03, 0.3, 3.0)


def squared_distances(a: FloatArray, b: FloatArray) -> FloatArray:
    return np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T


def _inverse_root(matrix: FloatArray, ridge: float) -> FloatArray:
    """Return the lower triangle R for which R' R is the inverse of the matrix plus a ridge."""
    from scipy.linalg import lapack

    for lift in (0, 1e-6, 1e-4, 1e-2):  # rounding can take a little more than the ridge adds
        lifted = np.array(matrix, np.float32, order="F")
        lifted[np.diag_indices_from(lifted)] += ridge + lift * matrix.diagonal().max()
        root, failed = lapack.spotrf(lifted, lower=True, overwrite_a=True)
        if not failed:
            break
    return lapack.strtri(root, lower=True, overwrite_c=True)[0]


def _turned(rows: FloatArray, root: FloatArray) -> FloatArray:
    """Return rows @ root.T, at half the cost, since the root is a triangle."""
    from scipy.linalg import blas

    return blas.strmm(1.0, root, rows.T, lower=True).T


class KernelRidge:
    """A Gaussian kernel through a sample of landmarks (Williams and Seeger 2001).

    `vectors` have a total variance of about 1. `taught` is those of `teachers` that it fits.
    """

    def __init__(
        self, vectors: FloatArray, teachers: IntArray, seed: int, device: str = "cpu"
    ) -> None:
        shuffled = np.random.default_rng(seed).permutation(teachers)
        self.vectors, self.taught = vectors, np.sort(shuffled[:MOST_TEACHERS])
        self._landmarks = vectors[shuffled[:LANDMARKS]]
        self._axes = _inverse_root(self._kernel(self._landmarks), 1e-3)
        self._features = by_blocks(self._features_of, len(self.taught), 128)
        self._products = self._features.T @ self._features

    def _features_of(self, part: slice) -> FloatArray:
        return _turned(self._kernel(self.vectors[self.taught[part]]), self._axes)

    def _kernel(self, vectors: FloatArray) -> FloatArray:
        exponents = vectors @ (1.4 * self._landmarks.T)
        exponents -= 0.7 * np.square(vectors).sum(axis=1)[:, None]
        exponents -= 0.7 * np.square(self._landmarks).sum(axis=1)
        return np.exp(exponents, out=exponents)

    def left_out(self, targets: FloatArray) -> FloatArray:
        """Predict each item from the others alone: (taught, width) -> (items, width).

        The ridge is the one whose predictions come closest to the targets, on a sample.
        """
        mean = targets.mean(axis=0)
        centred = (targets - mean).astype(np.float32, copy=False)
        along = self._features.T @ centred

        def alone(root: FloatArray, slopes: FloatArray, part: slice) -> FloatArray:
            turned = _turned(self._features[part], root)
            leverage = np.minimum(np.einsum("ij,ij->i", turned, turned), 0.999)[:, None]
            return (self._features[part] @ slopes - leverage * centred[part]) / (1 - leverage)

        trial, fits = slice(None, None, 1 + len(centred) // TRIAL_ITEMS), []
        for ridge in RIDGES:
            root = _inverse_root(self._products, ridge)
            slopes = root.T @ (root @ along)
            error = np.square(alone(root, slopes, trial) - centred[trial]).sum()
            fits.append((error, root, slopes))
        _, root, slopes = min(fits, key=lambda fit: fit[0])
        result = np.empty((len(self.vectors), targets.shape[1]), np.float32)
        for part in row_blocks(len(centred), 128):
            result[self.taught[part]] = alone(root, slopes, part) + mean
        slopes, untaught = self._axes.T @ slopes, np.ones(len(result), bool)
        untaught[self.taught] = False
        for rows in chunks(np.flatnonzero(untaught), 1024):
            result[rows] = self._kernel(self.vectors[rows]) @ slopes + mean
        return result
