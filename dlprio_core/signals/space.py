"""The space in which items are neighbours: embeddings, else the model's features or logits."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.numerics.probe import Projection
from dlprio_core.numerics.variety import copy_radius
from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.outputs import uses_probe
from dlprio_core.signals.training_set import feature_obstacle

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

WIDTH = 128


def origin(workspace: "Workspace", split: str) -> tuple[str, str]:
    """The signal, and its array, from which the split's space is made."""
    if not workspace.obstacle("embeddings", split):
        return "embeddings", "vectors"
    if uses_probe(workspace, split) and workspace.split(split).inputs:
        return "sketch", "vectors"
    has_features = workspace.runs_model(split) or "features" in workspace.split(split).given
    return "outputs", "features" if has_features else workspace.scores


def anchor(workspace: "Workspace", split: str) -> str:
    """The split whose principal axes serve: train's for both, if the two are comparable."""
    own = origin(workspace, split)
    if "train" not in workspace.split_names or origin(workspace, "train") != own:
        return split
    return split if own[1] == "features" and feature_obstacle(workspace) else "train"


class Space(Signal):
    """`vectors` on at most WIDTH principal axes, for quick searches; and their `copy_radius`."""

    name = "space"
    title = "embeddings or features"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        return workspace.obstacle(origin(workspace, split)[0], split)

    def prepare(self, workspace: "Workspace", split: str) -> None:
        for name in workspace.split_names:
            workspace.find("embeddings", name, compute=True)

    def recipe(self, workspace: "Workspace", split: str) -> object:
        signal, array = origin(workspace, split)
        return array, [workspace.signal_key(signal, n) for n in (split, anchor(workspace, split))]

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        signal, array = origin(workspace, split)

        def vectors(name: str) -> FloatArray:
            return workspace.signal(signal, name)[array]

        projection = Projection.fit(vectors(anchor(workspace, split)), WIDTH)
        projected = projection.apply(vectors(split))
        entry.put(vectors=projected, copy_radius=np.array([copy_radius(projected)]))
