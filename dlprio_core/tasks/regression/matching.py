"""How the monitors compare a regression's predictions: within a tolerance."""

from typing import Any

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.data.dataset import Dataset
from dlprio_core.monitors.matching import Matching
from dlprio_core.monitors.signals.calibration import is_labelled
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore
from dlprio_core.signals.training_set import training_rows
from dlprio_core.tasks.regression.overlays import landmarks_in

TOLERATED_ERRORS = 2
"""Values may move by this many times the model's median error."""


def _errors(signals: SignalStore, split: str) -> FloatArray:
    """Return each item's root mean squared error, which is NaN where it has no label."""
    given, scores = signals.dataset.labels(split), signals.get(OUTPUTS, split).scores
    if not given.present.any():
        return np.full(len(given), np.nan)
    return np.asarray(np.sqrt(np.square(scores - given.values).mean(axis=1)))


class WithinTolerance(Matching):
    def obstacle(self, signals: SignalStore) -> str | None:
        if is_labelled(signals) or signals.settings.relations.tolerance:
            return None
        return "a regression with no labelled train split needs relations.tolerance"

    def tolerance(self, signals: SignalStore) -> float | None:
        if stated := signals.settings.relations.tolerance:
            return stated
        usual = float(np.median(_errors(signals, "train")[training_rows(signals)]))
        return max(TOLERATED_ERRORS * usual, 1e-6)

    def keywords(self, dataset: Dataset, tolerance: float | None) -> dict[str, Any]:
        return {"tolerance": tolerance, "landmarks_in": landmarks_in(dataset)}

    def follows_moves(self, dataset: Dataset) -> bool:
        """Return False for an image's values, unless they are points that move with it."""
        return dataset.modality != "image" or landmarks_in(dataset) is not None

    def relation_output(self, dataset: Dataset, scores: FloatArray) -> list[Any]:
        return list(scores)

    def right_rows(self, signals: SignalStore, tolerance: float | None) -> IntArray:
        rows = training_rows(signals)
        errors = _errors(signals, "train")[rows]
        return rows[errors <= max(tolerance or 0, np.median(errors))]

    def outcomes(
        self, signals: SignalStore, store: Store, split: str, tolerance: float | None
    ) -> tuple[BoolArray, BoolArray]:
        labelled = signals.dataset.labels(split).present
        return labelled, labelled & (_errors(signals, split) > (tolerance or np.inf))


MATCHING = WithinTolerance()
