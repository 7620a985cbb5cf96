"""How well a regression's predictions fit its targets."""

import numpy as np

from dlprio_core.insights.checks import FEWEST_LABELS, labelled_predictions
from dlprio_core.signals.outputs import uses_stand_in
from dlprio_core.signals.store import SignalStore


def explained_share(signals: SignalStore, split: str) -> float | None:
    """Return R squared, if there are enough labelled predictions to tell."""
    given, predicted = labelled_predictions(signals, split)
    if len(given) < FEWEST_LABELS:
        return None
    error = np.nanmean(np.square(predicted.values - given.values))
    return float(1 - error / max(given.values.var(axis=0).mean(), 1e-30))


def describe_fit(signals: SignalStore, split: str) -> str | None:
    share = explained_share(signals, split)
    return None if share is None else f"A regression, with R² {share:.2f} on {split}"


def check_fit(signals: SignalStore, split: str) -> str | None:
    if uses_stand_in(signals.dataset, split) or (explained_share(signals, split) or 0) >= 0:
        return None
    return (
        f"{split}: the predictions are further from the targets than their mean is. Check the "
        "weights, and that both have the same units and order."
    )


CHECKS = [check_fit]
DESCRIBE_FIT = describe_fit
