"""Nested groups of similar items: the candidates for failure regions."""

import numpy as np

from dlprio_core.core.arrays import Arrays
from dlprio_core.numerics.hierarchy import Tree
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.store import SignalStore, Stage
from dlprio_core.signals.views import OfViews

MIXES = (("embedder", "model", "sketch"), ("model", "sketch"), ("embedder", "sketch"))
"""A weakness may show in the model's view, in the embedder's, or only in both."""


class GroupsSignal(OfViews[list[Tree]]):
    """A Tree for each mix of views."""

    name = "groups"
    title = "groups of similar items"
    stage = Stage.LATER

    def load(self, signals: SignalStore, arrays: Arrays) -> list[Tree]:
        return [Tree(*pair) for pair in zip(arrays["leaves"], arrays["merges"], strict=True)]

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        signals.progress(f"Grouping {split}", 0, 0)
        views = self.views(signals, split)
        mixes = dict.fromkeys(tuple(name for name in mix if name in views) for mix in MIXES)
        grown = [
            Tree.grow(np.hstack([views[name] for name in mix]), signals.settings.seed)
            for mix in mixes
            if mix
        ]
        leaves, merges = zip(*((tree.leaves, tree.merges) for tree in grown), strict=True)
        entry.put(leaves=np.stack(leaves), merges=np.stack(merges))


GROUPS = GroupsSignal()
