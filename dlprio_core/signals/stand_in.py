"""What a task provides in place of a missing model, and the vectors that it learns from."""

from collections.abc import Callable

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.plugins import Slot
from dlprio_core.numerics.probe import PROBE_WIDTH, Projection
from dlprio_core.signals.store import SignalStore

StandIn = Callable[[FloatArray, Labels, FloatArray | None, int, str], FloatArray]
"""Takes vectors, their labels, others, a seed and a device, and returns the scores of the others.

Where there are no others, it scores each of the first without looking at its own label.
"""
STAND_IN_SLOT = Slot[StandIn]("signals", "STAND_IN")
OWN_STAND_IN_SLOT = Slot[Callable[[SignalStore, str, str], FloatArray]]("signals", "OWN_STAND_IN")
"""For a task that needs more than a vector for each item. It takes a split and its teacher."""
LEVEL_WEIGHT = 2
"""A level's standard deviation, beside vectors whose total variance is 1."""
TRIED = 1000
WORTHWHILE = 0.9
"""The share of the loss that may remain, for the level to count as a help."""


def projected(
    known: FloatArray, others: FloatArray | None = None
) -> tuple[FloatArray, FloatArray | None]:
    """Project both on the principal axes of the known vectors."""
    projection = Projection.fit(known, PROBE_WIDTH)
    return projection.apply(known), None if others is None else projection.apply(others)


def scores(
    signals: SignalStore, labels: Labels, known: FloatArray, others: FloatArray | None = None
) -> FloatArray:
    """Fit the task's `StandIn` on projected vectors, and return its scores."""
    fit = STAND_IN_SLOT.of(signals.dataset.task.plugin)
    assert fit is not None
    return fit(known, labels, others, signals.settings.seed, signals.device)


def with_level(vectors: FloatArray, levels: FloatArray, known: FloatArray) -> FloatArray:
    """Add the levels as a column, scaled by the `known` ones: (items, width + 1).

    A level is an item's brightness or loudness, which projecting a sketch takes away.
    """
    column = LEVEL_WEIGHT * (levels - known.mean()) / max(float(known.std()), 1e-6)
    return np.column_stack([vectors, column]).astype(np.float32)


def level_helps(
    signals: SignalStore, labels: Labels, vectors: FloatArray, levels: FloatArray
) -> bool:
    """Return whether a sample's held-out scores are clearly better with the level.

    Where it says little, it costs a small data set up to five points of accuracy.
    """
    labelled = np.random.default_rng(0).permutation(np.flatnonzero(labels.present))
    one_of_each = np.unique(labels.strata[labelled], return_index=True)[1]
    rows = np.union1d(labelled[:TRIED], labelled[one_of_each])
    sample, form = labels.take(rows), signals.dataset.task.output_form()
    without, with_it = (
        form.losses(scores(signals, sample, tried), sample.targets()).mean()
        for tried in (vectors[rows], with_level(vectors[rows], levels[rows], levels))
    )
    return bool(with_it < WORTHWHILE * without)
