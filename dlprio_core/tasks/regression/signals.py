"""A regression's stand-in model, and what other items say of each one's values."""

from dataclasses import dataclass

import numpy as np

from dlprio_core.core.arrays import Arrays, FloatArray
from dlprio_core.core.labels import Labels
from dlprio_core.numerics.kernel import KernelRidge
from dlprio_core.ranking.blending.survey import Survey
from dlprio_core.ranking.label_checks import LabelChecks, LabelChecksSignal, teachers
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.space import SpaceName
from dlprio_core.signals.store import SignalStore


def _stand_in(
    known: FloatArray, labels: Labels, others: FloatArray | None, seed: int, device: str
) -> FloatArray:
    both = known if others is None else np.vstack([known, others])
    ridge = KernelRidge(both, np.flatnonzero(labels.present), seed, device)
    predicted = ridge.left_out(labels.values[ridge.taught])
    return predicted if others is None else predicted[len(known) :]


def _predicted_by_others(survey: Survey, targets: FloatArray) -> FloatArray:
    """Predict each item's targets from the others', trusting less those that lie far off."""
    ridge, given = survey.ridge, targets[survey.ridge.taught]
    first = ridge.left_out(given)[ridge.taught]
    gaps = np.linalg.norm(given - first, axis=1, keepdims=True)
    kept = np.minimum(1, 2 * np.median(gaps) / np.maximum(gaps, 1e-30)) ** 2
    return ridge.left_out(first + kept * (given - first))[: survey.count]


@dataclass(frozen=True)
class ValueChecks(LabelChecks):
    guesses: FloatArray
    """(guessers, items, width), the model's first."""


class ValueChecksSignal(LabelChecksSignal[ValueChecks]):
    name = "value-checks"
    value = ValueChecks

    def guesses(self, signals: SignalStore, split: str, surveys: dict[SpaceName, Survey]) -> Arrays:
        dataset = signals.dataset
        targets = np.vstack([dataset.labels(name).targets() for name in teachers(dataset, split)])
        guesses = [_predicted_by_others(survey, targets) for survey in surveys.values()]
        return {"guesses": np.stack([signals.get(OUTPUTS, split).scores, *guesses])}


VALUE_CHECKS = ValueChecksSignal()
SIGNALS = [VALUE_CHECKS]
STAND_IN = _stand_in
