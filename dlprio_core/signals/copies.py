"""Groups of identical and nearly identical inputs, within a split and across the two."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import Arrays, stacked
from dlprio_core.numerics.copies import groups_of, near_pairs
from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


def _space(workspace: "Workspace", split: str) -> str:
    return "sketch" if workspace.split(split).inputs else "embeddings"


def compared_splits(workspace: "Workspace", split: str) -> list[str]:
    """The splits whose items can be copies of this one's."""
    space = _space(workspace, split)
    return [
        name
        for name in workspace.split_names
        if _space(workspace, name) == space and not workspace.obstacle(space, name)
    ]


class Copies(Signal):
    """`groups` (items,): a number that copies share, in either split; -1 if an item has none."""

    name = "copies"
    title = "near-duplicates"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        return workspace.obstacle(_space(workspace, split), split)

    def direct(self, workspace: "Workspace", split: str, compute: bool) -> Arrays | None:
        """The first split's entry holds the groups of both."""
        first = compared_splits(workspace, split)[0]
        found = workspace.find(self.name, first, compute) if split != first else None
        return found and {"groups": found["others"]}

    def recipe(self, workspace: "Workspace", split: str) -> object:
        space = _space(workspace, split)
        return [workspace.signal_key(space, name) for name in compared_splits(workspace, split)]

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        names, space = compared_splits(workspace, split), _space(workspace, split)
        vectors = stacked([workspace.signal(space, name)["vectors"] for name in names])
        workspace.progress("Looking for near-duplicates", 0, 0)
        first = np.arange(len(vectors))
        # Identical inputs are searched once, or they would crowd out each other's near-copies.
        if space == "sketch":
            hashes = np.concatenate([workspace.split(name).hashes for name in names]).astype("S32")
            _, firsts, back = np.unique(hashes, return_index=True, return_inverse=True)
            first = firsts[back]
        distinct = np.unique(first)
        searched = vectors if len(distinct) == len(first) else vectors[distinct]
        near = distinct[near_pairs(searched, workspace.device)]
        same = np.column_stack([first, np.arange(len(first))])
        groups = groups_of(np.vstack([same, near]), len(first))
        count = len(workspace.split(split))
        entry.put(groups=groups[:count], others=groups[count:])
