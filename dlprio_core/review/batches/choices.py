"""What the grid offers to choose from: the classes, their keys, and each item's likeliest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dlprio_core.data.dataset import Dataset
from dlprio_core.review import class_notes
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.outputs import Outputs

DIGITS, LIKELIEST = 10, 5


def pinned_classes(classes: list[str], chosen: list[str], common: list[str]) -> list[str | None]:
    """Return the class on each of the keys 0 to 9: the class of that name, else a pinned one.

    Without a choice, a small class list keeps its order, and a large one lends its commonest.
    """
    keys: list[str | None] = [str(d) if str(d) in classes else None for d in range(10)]
    candidates = [*chosen, *(classes if len(classes) <= 10 else common)]
    waiting = [name for name in dict.fromkeys(candidates) if name in classes and name not in keys]
    for digit in range(10):
        if keys[digit] is None and waiting:
            keys[digit] = waiting.pop(0)
    return keys


def _pinned(dataset: Dataset, outputs: Outputs | None) -> list[str | None]:
    """Return the same keys for every batch, so that none changes its meaning under the fingers."""
    classes = dataset.classes
    counts = np.zeros(len(classes), np.int64)
    if outputs:
        predicted = outputs.predicted[outputs.sound]
        counts = np.bincount(predicted[predicted >= 0], None, len(classes))
    common = [classes[index] for index in np.argsort(-counts, kind="stable")[:DIGITS]]
    chosen = map(dataset.now_called, dataset.settings.review.pinned)
    return pinned_classes(classes, list(chosen), common)


def likeliest(dataset: Dataset, outputs: Outputs | None, rows: Sequence[int]) -> list[list[str]]:
    """Return each item's likeliest classes, where there are more classes than digits."""
    classes = dataset.classes
    if not outputs or not dataset.task.gives_class_logits or len(classes) <= DIGITS:
        return [[] for _ in rows]
    best = np.argsort(-outputs.scores[list(rows)], axis=1, kind="stable")[:, :LIKELIEST]
    return [
        [classes[index] for index in indices] if outputs.sound[row] else []
        for row, indices in zip(rows, best.tolist(), strict=True)
    ]


def grid_facts(
    dataset: Dataset, store: Store, name: str, outputs: Outputs | None
) -> dict[str, Any]:
    """Return what any grid over this split needs to know, whichever items it shows."""
    split = dataset.split(name)
    return {
        "split": name,
        "modality": split.modality,
        "task": dataset.task.name,
        "answer_kind": dataset.task.answer_kind,
        "specials": [special.value for special in dataset.task.specials],
        "side": split.side,
        "classes": dataset.classes,
        "descriptions": list(class_notes.descriptions(dataset, store).items()),
        "pinned": _pinned(dataset, outputs),
        "guidelines": dataset.settings.team.guidelines,
    }
