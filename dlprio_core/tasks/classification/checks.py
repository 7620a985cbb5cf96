"""Signs that the model's classes or inputs are not those of the labels."""

import numpy as np

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import Mend, mends_of, with_mends
from dlprio_core.data.classes import is_index
from dlprio_core.data.numbers import is_numeric
from dlprio_core.insights.checks import FEWEST_LABELS, labelled_predictions
from dlprio_core.signals.outputs import uses_stand_in
from dlprio_core.signals.store import SignalStore
from dlprio_core.tasks.classification.classes import AS_REGRESSION

FEWEST_IDS = 10


def _best_order(labels: IntArray, predicted: IntArray, count: int) -> tuple[IntArray, float]:
    """Return the class that each output fits best, and the accuracy in that order."""
    from scipy.optimize import linear_sum_assignment

    confusion = np.bincount(predicted * count + labels, minlength=count**2).reshape(count, count)
    # A tie keeps the present order.
    outputs, order = linear_sum_assignment(confusion + np.eye(count) / (2 * count), maximize=True)
    return order, confusion[outputs, order].sum() / len(labels)


def mismatch(
    labels: IntArray, predicted: IntArray, classes: list[str], settable: bool
) -> str | None:
    """Return a warning if the predictions fit the labels in another class order, or hardly."""
    count = len(classes)
    accuracy = float((labels == predicted).mean()) if len(labels) >= FEWEST_LABELS else 1.0
    if accuracy > 0.8:
        return None
    enough = len(labels) >= 3 * count
    order, best = _best_order(labels, predicted, count) if enough else (np.arange(count), accuracy)
    commonest = np.bincount(labels).max() / len(labels)
    if best > max(0.6, accuracy + 0.15, commonest + 0.1):
        names = ", ".join(f'"{classes[index]}"' for index in order[:30])
        listed = f"[{names}, ...]" if count > 30 else f"[{names}]"
        found = (
            f"predictions agree with {accuracy:.0%} of the labels, but with {best:.0%} in another "
            "class order."
        )
        if not settable:
            advice = "correct the source's labels or class names"
            return f"{found} The outputs seem to be for {listed}: {advice}."
        mend = Mend("Use that order", {"classes": [classes[index] for index in order]})
        return with_mends(
            f"{found} If that is the model's, set classes = {listed} (--classes).", mend
        )
    if accuracy < min(0.6, 2 / count):
        return (
            f"predictions agree with only {accuracy:.0%} of the labels, which is near chance. "
            "Check the weights, the class order and the preprocessing: the size, mean and "
            "standard deviation; the tokenizer; or the sample rate."
        )
    return None


def check_agreement(signals: SignalStore, split: str) -> str | None:
    dataset, data = signals.dataset, signals.dataset.split(split)
    if uses_stand_in(dataset, split):
        return None
    # The setting cannot mend an order that the source ties to its labels or its outputs.
    tied = data.label_kind == "indices" and not all(map(is_index, dataset.classes))
    tied |= bool(data.classes) and not dataset.runs_model(split)
    given, predicted = labelled_predictions(signals, split)
    warning = mismatch(given.class_indices, predicted.class_indices, dataset.classes, not tied)
    if dataset.class_edits:  # the setting lists the source's classes, which these no longer are
        return warning and f"{split}: {warning}"
    return warning and with_mends(f"{split}: {warning}", *mends_of(warning))


def check_ids_as_labels(signals: SignalStore, split: str) -> str | None:
    """Return a warning if nearly every item has its own class, and nothing vouches for that."""
    dataset, data = signals.dataset, signals.dataset.split(split)
    if dataset.settings.classes or data.classes or dataset.runs_model(split):
        return None
    classes, items = len(data.label_names), int((data.items["label"] != "").sum())
    if items < FEWEST_IDS or classes < 0.9 * items:
        return None
    warning = (
        f"{split}: there are {classes:,} classes for {items:,} labelled items, so the labels seem "
        "to be ids. Set label_column (--label-column) to the column of classes; or, for numbers "
        'to predict, task = "regression" (--task).'
    )
    return with_mends(warning, *[AS_REGRESSION] if is_numeric(data.label_names) else [])


def check_pool_classes(signals: SignalStore, split: str) -> str | None:
    """Return a warning if the pool's labels add classes that nothing else knows of."""
    dataset = signals.dataset
    if split != "pool" or dataset.settings.classes or not uses_stand_in(dataset, split):
        return None
    pool, train = (
        set(dataset.labels(name).texts()) - {None} if name in dataset.split_names else set()
        for name in ("pool", "train")
    )
    if not train or not (new := sorted(pool - train)):
        return None
    return (
        f"pool: train has no item of {len(new):,} of its classes ({', '.join(new[:8])}), so they "
        "are never predicted. If they are train's under other names, spell them alike."
    )


CHECKS = [check_ids_as_labels, check_pool_classes, check_agreement]
