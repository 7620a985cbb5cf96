"""Brightness or loudness for the stand-in, since projecting a sketch takes it away."""

from collections.abc import Callable

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.task import Task

WEIGHT = 2
"""Its standard deviation, beside vectors whose total variance is 1."""
TRIED = 1000
WORTHWHILE = 0.9
"""The share of the loss that may remain, for the level to count as a help."""


def with_level(vectors: FloatArray, levels: FloatArray, known: FloatArray) -> FloatArray:
    """Add the levels as a column, scaled by the `known` ones: (items, width + 1)."""
    column = WEIGHT * (levels - known.mean()) / max(float(known.std()), 1e-6)
    return np.column_stack([vectors, column]).astype(np.float32)


def level_helps(
    vectors: FloatArray,
    levels: FloatArray,
    labels: Labels,
    task: Task,
    held_out: Callable[[FloatArray, Labels], FloatArray],
) -> bool:
    """Return whether a sample's `held_out` scores are clearly better with the level.

    Where it says little, it costs a small data set up to five points of accuracy.
    """
    labelled = np.random.default_rng(0).permutation(np.flatnonzero(labels.present))
    one_of_each = np.unique(labels.strata[labelled], return_index=True)[1]
    rows = np.union1d(labelled[:TRIED], labelled[one_of_each])
    sample = labels.take(rows)
    without, with_it = (
        task.output_form().losses(held_out(tried, sample), sample.targets()).mean()
        for tried in (vectors[rows], with_level(vectors[rows], levels[rows], levels))
    )
    return bool(with_it < WORTHWHILE * without)
