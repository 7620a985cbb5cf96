"""Every guess at each labelled item's class, made without looking at its label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray
from dlprio_core.ranking.blending.survey import Survey
from dlprio_core.ranking.label_checks import LabelChecks, LabelChecksSignal
from dlprio_core.signals.space import SpaceName
from dlprio_core.signals.store import SignalStore
from dlprio_core.tasks.classification.guesses.labels import gather
from dlprio_core.tasks.classification.guesses.sources import View
from dlprio_core.tasks.classification.signals.second_guesses import model_logits
from dlprio_core.tasks.classification.signals.stability import STABILITY


@dataclass(frozen=True)
class ClassChecks(LabelChecks):
    candidates: IntArray
    values: FloatArray
    """These two make a Table, with the label in slot 0."""
    guessers: NDArray[Any]
    weights: FloatArray
    neighbour_classes: IntArray


class ClassChecksSignal(LabelChecksSignal[ClassChecks]):
    name = "class-checks"
    value = ClassChecks
    sources = (*LabelChecksSignal.sources, STABILITY)

    def guesses(self, signals: SignalStore, split: str, surveys: dict[SpaceName, Survey]) -> Arrays:
        labels = signals.dataset.labels(split).class_indices
        own = View(model_logits(signals, split), {}).own_guesses()
        signals.progress(f"Weighing guesses at the {split} labels", 0, 0)
        guessers, table, weights = gather(
            own, surveys, labels, signals.settings.seed, signals.device
        )
        # The neighbours to quote are those whose votes are best at telling the labels.
        votes = [survey.labels.astype(np.int32)[survey.neighbours] for survey in surveys.values()]
        none = np.zeros((len(labels), 0), np.int32)
        best = max(votes, key=lambda near: (near == labels[:, None]).sum(), default=none)
        arrays = {"guessers": np.array(guessers, str), "weights": weights, **vars(table)}
        return arrays | {"neighbour_classes": best}


CLASS_CHECKS = ClassChecksSignal()
