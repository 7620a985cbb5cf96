"""What the monitors need to know of a task: when two of its predictions count as the same."""

from dataclasses import replace
from typing import Any

import numpy as np

from dlprio_core.core.answers import Said
from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.core.plugins import Slot
from dlprio_core.data.dataset import Dataset
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore
from dlprio_core.signals.training_set import training_rows


class Matching:
    """Compares predictions by their labels. A task for which that is too strict subclasses it."""

    def obstacle(self, signals: SignalStore) -> str | None:
        """Return why predictions cannot be compared in this project."""
        task = signals.dataset.task
        return None if task.has_loss else f"the task is {task.title}"

    def tolerance(self, signals: SignalStore) -> float | None:
        """Return how far a prediction may be off, if that is a matter of degree."""
        return None

    def keywords(self, dataset: Dataset, tolerance: float | None) -> dict[str, Any]:
        """Return what `relation` must be told in order to compare predictions so."""
        return {}

    def follows_moves(self, dataset: Dataset) -> bool:
        """Return whether it is known what moving an input should do to its prediction."""
        return True

    def relation_output(self, dataset: Dataset, scores: FloatArray) -> list[Any]:
        """Return each prediction as a relation is given it."""
        return list(dataset.predicted_texts(scores))

    def right_rows(self, signals: SignalStore, tolerance: float | None) -> IntArray:
        """Return the training items that the model gets right."""
        rows, predicted = training_rows(signals), signals.get(OUTPUTS, "train").predictions
        return rows[~predicted.differs(signals.dataset.labels("train"))[rows]]

    def surest_rows(self, signals: SignalStore, split: str) -> IntArray:
        """Return the half of a split's items on which the model is surest."""
        outputs = signals.get(OUTPUTS, split)
        rows = np.flatnonzero(outputs.sound)
        doubt = signals.dataset.task.chances_wrong(outputs.scores, outputs.predictions)[rows]
        return rows[doubt <= np.median(doubt)]

    def outcomes(
        self, signals: SignalStore, store: Store, split: str, tolerance: float | None
    ) -> tuple[BoolArray, BoolArray]:
        """Mark the items whose truth is known; and the failures and unusable ones among them."""
        verdicts = SplitVerdicts.read(signals.dataset, store, split)
        said = np.where(verdicts.answers.said == Said.AMBIGUOUS, Said.UNSURE, verdicts.answers.said)
        known = replace(verdicts.answers, said=said).or_else(verdicts.given)
        failed = known.dropped | known.labels.differs(signals.get(OUTPUTS, split).predictions)
        return ~known.missing, failed


MATCHING_SLOT = Slot[Matching]("matching", "MATCHING")


def matching_of(dataset: Dataset) -> Matching:
    return MATCHING_SLOT.of(dataset.task.plugin) or Matching()
