"""The signals that only classification has, and its stand-in model."""

from typing import Any

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels
from dlprio_core.numerics.probe import out_of_fold_log_probs, probe_log_probs, stratified_folds
from dlprio_core.signals.store import Signal
from dlprio_core.tasks.classification.signals.class_checks import CLASS_CHECKS
from dlprio_core.tasks.classification.signals.dropout import DROPOUT
from dlprio_core.tasks.classification.signals.second_guesses import SECOND_GUESSES
from dlprio_core.tasks.classification.signals.second_look import SECOND_LOOK
from dlprio_core.tasks.classification.signals.seeds import SEEDS
from dlprio_core.tasks.classification.signals.stability import STABILITY
from dlprio_core.tasks.classification.signals.surprise import SURPRISE


def _stand_in(
    known: FloatArray, labels: Labels, others: FloatArray | None, seed: int, device: str
) -> FloatArray:
    indices, count = labels.class_indices, len(labels.classes)
    if count < 2:
        raise DlprioError("The labels have only one class, so none can be told from another.")
    if others is not None:
        taught = labels.present
        return probe_log_probs(known[taught], indices[taught], others, count, device)
    folds = stratified_folds(indices, seed)
    return out_of_fold_log_probs(known, indices, count, folds, np.arange(len(indices)), device)


SIGNALS: list[Signal[Any]] = [STABILITY, SECOND_GUESSES, CLASS_CHECKS, SURPRISE, SEEDS, DROPOUT]
SIGNALS += [SECOND_LOOK]
STAND_IN = _stand_in
