"""Several logistic regressions on the same vectors, fitted at once.

The objective is that of scikit-learn's `LogisticRegression(C=3, class_weight="balanced")`, which
takes 2 to 9 times as long on the probes' data (`benchmarks.refits`, part `probes`). This solver
scales each axis by the loss's curvature, and so needs fewer steps. It also fits the folds of a
cross-validation together, which reads the vectors once per step and not once per fold.
"""

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.numerics.threads import solver_on_one_thread

C, STEPS, TOLERANCE = 3.0, 30, 2e-5
MOST_COLUMNS = 512
ABSENT = -1e4
"""The bias of a class without examples."""


def fit_logistic(
    vectors: FloatArray, labels: IntArray, teaching: BoolArray, classes: int
) -> tuple[FloatArray, FloatArray]:
    """Fit each column of `teaching`: slopes (fits, width, classes), and biases (fits, classes)."""
    from scipy.optimize import minimize

    count, width = vectors.shape
    fits = teaching.shape[1]
    if fits > 1 and fits * classes > MOST_COLUMNS:
        each = [fit_logistic(vectors, labels, teaching[:, [k]], classes) for k in range(fits)]
        return np.concatenate([e[0] for e in each]), np.concatenate([e[1] for e in each])
    sizes = np.stack([np.bincount(labels[taught], minlength=classes) for taught in teaching.T])
    share = sizes.sum(axis=1) / np.maximum((sizes > 0).sum(axis=1), 1)
    weights = np.asarray(teaching.T * share[:, None] / np.maximum(sizes[:, labels], 1), np.float32)
    floor = np.asarray(np.where(sizes > 0, 0, ABSENT), np.float32)
    # In units of the loss's curvature along each axis, L-BFGS needs a third of the steps.
    squares = np.einsum("ij,ij->j", vectors, vectors) / classes
    scale = np.float32((0.3 * np.r_[squares, count / classes] + 1 / C) ** -0.5)
    step = max(256, 2**18 // max(width, fits * classes))

    def unpacked(steps: FloatArray) -> FloatArray:
        return np.asarray(steps.reshape(fits * classes, width + 1), np.float32) * scale

    def loss(steps: FloatArray) -> tuple[float, FloatArray]:
        both = unpacked(steps)
        slopes, bias = np.ascontiguousarray(both[:, :-1]), both[:, -1:] + floor.reshape(-1, 1)
        total = float(np.square(slopes).sum(dtype=float)) / (2 * C)
        gradient = both / np.float32(C)
        gradient[:, -1] = 0
        for start in range(0, count, step):
            part = slice(start, start + step)
            errors = (slopes @ vectors[part].T + bias).reshape(fits, classes, -1)
            errors -= errors.max(axis=1, keepdims=True)
            own = (slice(None), labels[part], np.arange(errors.shape[2]))
            right = errors[own]
            sums = np.exp(errors, out=errors).sum(axis=1)
            total += float((weights[:, part] * (np.log(sums) - right)).sum(dtype=float))
            errors *= (weights[:, part] / sums)[:, None]
            errors[own] -= weights[:, part]
            flat = errors.reshape(fits * classes, -1)
            gradient[:, :-1] += flat @ vectors[part]
            gradient[:, -1] += flat.sum(axis=1)
        return total, (gradient * scale).ravel().astype(np.float64)

    options = {"maxiter": STEPS, "ftol": TOLERANCE}
    start = np.zeros(fits * classes * (width + 1))
    with solver_on_one_thread():
        both = unpacked(minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x)
    both = both.reshape(fits, classes, width + 1)
    return both[:, :, :-1].transpose(0, 2, 1), both[:, :, -1] + floor
