"""Groups of identical and nearly identical inputs, within a split and across the two."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, stacked
from dlprio_core.data.dataset import Dataset
from dlprio_core.numerics.copies import groups_of, near_pairs
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.sketch import SKETCH
from dlprio_core.signals.store import Signal, SignalStore, Stage


def _space(dataset: Dataset, split: str) -> Signal[FloatArray]:
    return SKETCH if dataset.split(split).inputs else EMBEDDINGS


def compared_splits(signals: SignalStore, split: str) -> list[str]:
    """Return the splits whose items can be copies of this one's."""
    space = _space(signals.dataset, split)
    return [
        name
        for name in signals.dataset.split_names
        if _space(signals.dataset, name) == space and not signals.obstacle(space, name)
    ]


class CopiesSignal(Signal[IntArray]):
    """(items,): a number that copies share, in either split; -1 if an item has none."""

    name = "copies"
    title = "near-duplicates"
    value = "groups"
    stage = Stage.OTHER_QUEUES

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        return signals.obstacle(_space(signals.dataset, split), split)

    def direct(self, signals: SignalStore, split: str, compute: bool) -> IntArray | None:
        """Read the second split's groups from the first one's entry, which holds both."""
        first = compared_splits(signals, split)[0]
        if split == first or signals.lookup(self, first, compute) is None:
            return None
        return signals.entry(self, first).get("others")

    def recipe(self, signals: SignalStore, split: str) -> object:
        space = _space(signals.dataset, split)
        return [signals.key(space, name) for name in compared_splits(signals, split)]

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        names, space = compared_splits(signals, split), _space(signals.dataset, split)
        vectors = stacked([signals.get(space, name) for name in names])
        signals.progress("Looking for near-duplicates", 0, 0)
        first = np.arange(len(vectors))
        # Identical inputs are searched once, or they would crowd out each other's near-copies.
        if space is SKETCH:
            each = [signals.dataset.split(name).hashes for name in names]
            hashes = np.concatenate(each).astype("S32")
            _, firsts, back = np.unique(hashes, return_index=True, return_inverse=True)
            first = firsts[back]
        distinct = np.unique(first)
        searched = vectors if len(distinct) == len(first) else vectors[distinct]
        near = distinct[near_pairs(searched, signals.device)]
        same = np.column_stack([first, np.arange(len(first))])
        groups = groups_of(np.vstack([same, near]), len(first))
        count = len(signals.dataset.split(split))
        entry.put(groups=groups[:count], others=groups[count:])


COPIES = CopiesSignal()
