"""Several logistic regressions on the same vectors, fitted at once.

The objective is that of scikit-learn's `LogisticRegression(C=3, class_weight="balanced")`, which
takes several times as long on the probes' data (`benchmarks.refits`, part `probes`). This solver
scales each axis by the loss's curvature, and so needs fewer steps. It also fits the folds of a
cross-validation together, which reads the vectors once per step and not once per fold.
"""

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.numerics.descent import descend
from dlprio_core.numerics.processors import Array, Processor, on_device

C, STEPS, TOLERANCE = 3.0, 30, 1e-3
MOST_COLUMNS = 512
FIRST_AXES, ROUGH_TOLERANCE = 64, 3e-2
"""A rough fit on the strongest axes costs little, and halves the steps that need them all."""
ABSENT = -1e4
"""The bias of a class without examples."""


def _fit_together(
    processor: Processor, vectors: Array, labels: IntArray, teaching: BoolArray, classes: int
) -> FloatArray:
    """Return each class's bias and then its slopes: (fits, classes, width + 1)."""
    library, (count, width), fits = processor.library, vectors.shape, teaching.shape[1]
    sizes = np.stack([np.bincount(labels[taught], minlength=classes) for taught in teaching.T])
    share = sizes.sum(axis=1) / np.maximum((sizes > 0).sum(axis=1), 1)
    weights = processor.put(teaching.T * share[:, None] / np.maximum(sizes[:, labels], 1))
    floor = processor.put(np.where(sizes > 0, 0, ABSENT).ravel())
    own_classes, places = processor.put(labels), processor.put(np.arange(count))
    # In units of the loss's curvature along each axis, L-BFGS needs a third of the steps.
    squares = processor.fetch(library.einsum("ij,ij->j", vectors, vectors))
    scale = processor.put((0.3 * np.r_[count, squares] / classes + 1 / C) ** -0.5)

    def loss(steps: Array) -> tuple[float, Array]:
        used, units = vectors[:, : steps.shape[1] - 1], scale[: steps.shape[1]]
        slopes, bias = steps[:, 1:] * units[1:], steps[:, 0] * units[0] + floor

        def of_block(part: slice) -> tuple[float, Array, Array]:
            flat = slopes @ used[part].T
            flat += bias[:, None]
            errors = flat.reshape(fits, classes, -1)
            errors -= library.amax(errors, 1)[:, None]
            own = (slice(None), own_classes[part], places[: errors.shape[2]])
            right = errors[own]
            sums = library.exp(errors, out=errors).sum(1)
            total = float((weights[:, part] * (library.log(sums) - right)).sum())
            errors *= (weights[:, part] / sums)[:, None]
            errors[own] -= weights[:, part]
            return total, flat @ used[part], flat.sum(1)

        total, gradient = float((slopes * slopes).sum()) / (2 * C), processor.zeros(*steps.shape)
        gradient[:, 1:] = slopes / C
        widest = max(used.shape[1], fits * classes)
        for added, by_slope, by_bias in processor.each_block(of_block, count, widest):
            total += added
            gradient[:, 1:] += by_slope
            gradient[:, 0] += by_bias
        return total, gradient * units

    start = processor.zeros(fits * classes, 1 + width)
    if width >= 4 * FIRST_AXES:
        rough = processor.zeros(fits * classes, 1 + FIRST_AXES)
        start[:, : 1 + FIRST_AXES] = descend(loss, rough, STEPS, ROUGH_TOLERANCE)
    found = descend(loss, start, STEPS, TOLERANCE) * scale
    found[:, 0] += floor
    return processor.fetch(found).reshape(fits, classes, width + 1)


def fit_logistic(
    vectors: FloatArray, labels: IntArray, teaching: BoolArray, classes: int, device: str = "cpu"
) -> tuple[FloatArray, FloatArray]:
    """Fit each column of `teaching`: slopes (fits, width, classes), and biases (fits, classes)."""
    fits = teaching.shape[1]
    groups = np.hsplit(teaching, fits) if fits * classes > MOST_COLUMNS else [teaching]

    def fit(processor: Processor) -> list[FloatArray]:
        there = processor.put(vectors)
        return [_fit_together(processor, there, labels, group, classes) for group in groups]

    both = np.concatenate(on_device(device, fit))
    return both[:, :, 1:].transpose(0, 2, 1), both[:, :, 0]
