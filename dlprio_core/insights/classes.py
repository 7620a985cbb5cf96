"""Each class's size and likely share of wrong labels, and the pairs of classes that overlap."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import FloatArray, IntArray, softmax
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.plugins import Slot
from dlprio_core.core.queue_kinds import LABELS
from dlprio_core.insights.rates import Rates
from dlprio_core.review.labelling.queue import head_outputs
from dlprio_core.review.queues.availability import queue_obstacle
from dlprio_core.review.statuses import corrected
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.outputs import OUTPUTS, Outputs
from dlprio_core.signals.store import SignalStore

FEW_ITEMS = 10
"""A pair counts as having so many items more, so that two tiny classes do not lead by chance."""
LEAST_ITEMS = 0.01


class Guesses(NamedTuple):
    """Each item's few plausible classes and their probabilities, both (items, slots)."""

    classes: IntArray
    chances: FloatArray


GUESSES_SLOT = Slot[Callable[[SignalStore, str, Outputs], Guesses]]("class_guesses", "GUESSES")
"""Guesses that, as far as can be, were made without seeing the item's own label."""


def _guesses(signals: SignalStore, store: Store, split: str) -> Guesses:
    task = signals.dataset.task
    if (guess := GUESSES_SLOT.of(task.plugin)) is None:
        raise DlprioError(f"This task is {task.title}, which has no classes.")
    if signals.obstacle(OUTPUTS, split) and not queue_obstacle(signals.dataset, LABELS, split):
        return guess(signals, split, head_outputs(signals, store))
    return guess(signals, split, signals.get(OUTPUTS, split))


def class_split(signals: SignalStore) -> str:
    """Return the split that says most about the classes: the first that has labels."""
    dataset = signals.dataset
    if not dataset.split_names:
        raise DlprioError("This project has no data yet.")
    labelled = (split.name for split in dataset.splits if split.has_labels)
    return next(labelled, dataset.split_names[0])


def overlap(signals: SignalStore, store: Store) -> pd.DataFrame:
    """List pairs of classes, with the `share` of their items that are taken for the other one.

    `items` is how many those are expected to be.
    """
    dataset, split = signals.dataset, class_split(signals)
    guesses, verdicts = _guesses(signals, store, split), SplitVerdicts.read(dataset, store, split)
    own, count = corrected(verdicts).class_indices, len(dataset.classes)
    if not dataset.split(split).has_labels:
        own = np.where(verdicts.answers.open, guesses.classes[:, 0], own)
    pairs = count * np.minimum(guesses.classes, own[:, None])
    pairs += np.maximum(guesses.classes, own[:, None])
    differs = (guesses.classes != own[:, None]) & (own >= 0)[:, None]
    items = pd.Series(guesses.chances[differs], dtype=float).groupby(pairs[differs]).sum()
    items = items[items >= LEAST_ITEMS]
    first, second = np.divmod(items.index.to_numpy(np.int64), count)
    sizes, names = np.bincount(own[own >= 0], minlength=count), np.array(dataset.classes, object)
    share = items.to_numpy() / (sizes[first] + sizes[second] + FEW_ITEMS)
    table = pd.DataFrame({"a": names[first], "b": names[second]}, dtype=object)
    table = table.assign(share=share, items=items.to_numpy())
    return table.sort_values("share", ascending=False, kind="stable", ignore_index=True)


def sizes(signals: SignalStore, store: Store) -> pd.DataFrame:
    """List each `class`, with its number of items in each split once the verdicts are applied."""
    dataset = signals.dataset
    table = pd.DataFrame({"class": dataset.classes}, dtype=object)
    for name in dataset.split_names:
        labels = corrected(SplitVerdicts.read(dataset, store, name))
        own = labels.class_indices
        table[name] = np.bincount(own[own >= 0], minlength=len(table))
        if not dataset.task.gives_class_logits:
            table[name] = [labels.mentions([index]).sum() for index in range(len(table))]
    return table


def examples(signals: SignalStore, store: Store, name: str, count: int) -> tuple[str, IntArray]:
    """Return a split, and rows of it that are typical of a class: of the surer half, spread out."""
    dataset, split = signals.dataset, class_split(signals)
    if (name := dataset.now_called(name)) not in dataset.classes:
        raise DlprioError(f'"{name}" is not a class.')
    index, verdicts = dataset.classes.index(name), SplitVerdicts.read(dataset, store, split)
    rows = np.flatnonzero(corrected(verdicts).class_indices == index)
    if outputs := signals.lookup(OUTPUTS, split):
        sure = np.nan_to_num(softmax(outputs.scores[rows])[:, index])
        rows = rows[np.argsort(-sure, kind="stable")[: max(count, len(rows) // 2)]]
    return split, rows[:: max(1, len(rows) // count)][:count]


def wrong_shares(rates: Rates) -> FloatArray:
    """Return the share of each class's given labels that is known or expected to be wrong.

    An item that is merely odd adds little: its risk counts only as far as another class is likely.
    """
    queue, claims = rates.queue, rates.claims.class_indices
    guesses, count = _guesses(queue.signals, queue.store, queue.split), len(queue.dataset.classes)
    other = (guesses.chances * (guesses.classes != claims[:, None])).sum(axis=1)
    expected = np.where(rates.known, rates.expected, np.minimum(rates.expected, other))
    totals = np.bincount(claims[rates.counted], minlength=count)
    wrong = np.bincount(claims[rates.counted], expected[rates.counted], count)
    return np.where(totals > 0, wrong / np.maximum(totals, 1), np.nan)
