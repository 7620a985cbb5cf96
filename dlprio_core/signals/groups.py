"""Nested groups of similar items: the candidates for failure regions."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import Arrays
from dlprio_core.numerics.hierarchy import Tree
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.views import OfViews

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

MIXES = (("embedder", "model", "sketch"), ("model", "sketch"), ("embedder", "sketch"))
"""A weakness may show in the model's view, in the embedder's, or only in both."""


def trees(groups: Arrays) -> list[Tree]:
    return [Tree(*pair) for pair in zip(groups["leaves"], groups["merges"], strict=True)]


class Groups(OfViews):
    """`leaves` and `merges`: a Tree for each mix of views."""

    name = "groups"
    title = "groups of similar items"

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        workspace.progress(f"Grouping {split}", 0, 0)
        views = self.views(workspace, split)
        mixes = dict.fromkeys(tuple(name for name in mix if name in views) for mix in MIXES)
        grown = [
            Tree.grow(np.hstack([views[name] for name in mix]), workspace.settings.seed)
            for mix in mixes
            if mix
        ]
        leaves, merges = zip(*((tree.leaves, tree.merges) for tree in grown), strict=True)
        entry.put(leaves=np.stack(leaves), merges=np.stack(merges))
