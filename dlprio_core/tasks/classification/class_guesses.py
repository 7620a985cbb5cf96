"""The classes that each item could be taken for, which show where classes overlap."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, log_softmax
from dlprio_core.insights.classes import Guesses
from dlprio_core.ranking.blending.blend import Table
from dlprio_core.signals.outputs import Outputs
from dlprio_core.signals.store import SignalStore
from dlprio_core.tasks.classification.signals.class_checks import CLASS_CHECKS


def _guesses(signals: SignalStore, split: str, outputs: Outputs) -> Guesses:
    """Blend the checks of the labels; or, in a split with no labels, go by the model."""
    weights: FloatArray
    if signals.obstacle(CLASS_CHECKS, split):
        table = Table.of([log_softmax(outputs.scores)], outputs.scores.argmax(axis=1))
        weights = np.ones(1)
    else:
        checks = signals.get(CLASS_CHECKS, split)
        table, weights = Table(checks.candidates, checks.values), checks.weights
    chances = np.exp(table.log_probs(weights, np.zeros(len(signals.dataset.classes))))
    return Guesses(table.candidates.astype(np.int64), chances * outputs.sound[:, None])


GUESSES = _guesses
