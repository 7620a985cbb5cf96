"""Signs that a detector's classes or pixels are not those of the labels."""

import numpy as np

from dlprio_core.insights.checks import FEWEST_LABELS, labelled_predictions
from dlprio_core.signals.store import SignalStore
from dlprio_core.tasks.detection.changes import Kind, changes
from dlprio_core.tasks.detection.labels import as_boxes


def check_agreement(signals: SignalStore, split: str) -> str | None:
    given, predicted = (as_boxes(each).flat for each in labelled_predictions(signals, split))
    kinds = np.bincount(changes(given, predicted).kinds, minlength=len(Kind))
    if kinds.sum() < FEWEST_LABELS or kinds[Kind.NOTHING] > 0.1 * kinds.sum():
        return None
    share = kinds[Kind.NOTHING] / kinds.sum()
    found = f"{split}: the detector finds only {share:.0%} of the given boxes"
    if kinds[Kind.WRONG_CLASS] > kinds[Kind.NOTHING]:
        return f"{found}, but many under another class. Check how its classes are numbered."
    return f"{found}. Check its classes, its confidences, and that both use the same pixels."


CHECKS = [check_agreement]
