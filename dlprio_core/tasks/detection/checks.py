"""How well a detector fits the labels, and signs that its classes or pixels are not theirs."""

import numpy as np

from dlprio_core.core.arrays import IntArray
from dlprio_core.insights.checks import FEWEST_LABELS, labelled_predictions
from dlprio_core.signals.outputs import uses_stand_in
from dlprio_core.signals.store import SignalStore
from dlprio_core.tasks.detection.changes import Kind, changes
from dlprio_core.tasks.detection.labels import as_boxes


def _outcomes(signals: SignalStore, split: str) -> IntArray:
    """Count the given boxes by the `Kind` of change that would make them the detector's."""
    given, predicted = (as_boxes(each).flat for each in labelled_predictions(signals, split))
    return np.bincount(changes(given, predicted).kinds, minlength=len(Kind))


def describe_fit(signals: SignalStore, split: str) -> str | None:
    """Go by boxes, since even a good detector gets few whole images right."""
    if uses_stand_in(signals.dataset, split) or not (kinds := _outcomes(signals, split)).any():
        return None
    return f"Finds {kinds[Kind.NOTHING] / kinds.sum():.1%} of {kinds.sum():,} {split} boxes"


def check_agreement(signals: SignalStore, split: str) -> str | None:
    kinds = _outcomes(signals, split)
    if kinds.sum() < FEWEST_LABELS or kinds[Kind.NOTHING] > 0.1 * kinds.sum():
        return None
    share = kinds[Kind.NOTHING] / kinds.sum()
    found = f"{split}: the detector finds only {share:.0%} of the given boxes"
    if kinds[Kind.WRONG_CLASS] > kinds[Kind.NOTHING]:
        return f"{found}, but many under another class. Check how its classes are numbered."
    return f"{found}. Check its classes, its confidences, and that both use the same pixels."


CHECKS = [check_agreement]
DESCRIBE_FIT = describe_fit
