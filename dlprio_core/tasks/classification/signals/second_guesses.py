"""Every opinion of each pool item's class, and how far to trust each before the first verdict."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import Arrays
from dlprio_core.numerics.neighbours import nearest
from dlprio_core.ranking.blending.blend import Table
from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.space import origin
from dlprio_core.signals.training_set import (
    feature_obstacle,
    same_model,
    training_obstacle,
    training_rows,
)
from dlprio_core.tasks.classification.guesses import sources, trust

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

VERSION = 2
INPUTS = ("outputs", "embeddings", "stability", "space")
PEERS = 30


def view(workspace: "Workspace", split: str) -> Arrays:
    """The arrays from which a split's opinions are formed."""
    outputs = workspace.signal("outputs", split)
    arrays = {"logits": outputs["logits"], **(workspace.find("stability", split) or {})}
    if (embeddings := workspace.find("embeddings", split)) is not None:
        arrays["embeddings"] = embeddings["vectors"]
    if "features" in outputs and not feature_obstacle(workspace):
        arrays["features"] = outputs["features"]
    return {name: arrays[name] for name in (*sources.OWN, *sources.SPACES) if name in arrays}


def _can_teach(workspace: "Workspace") -> bool:
    if training_obstacle(workspace) or workspace.obstacle("outputs", "train"):
        return False
    return bool((workspace.labels("train") >= 0).sum() >= trust.FEWEST_ITEMS)


class Opinions(Signal):
    """A Table (`candidates`, `values`, `names`) and its Trust (`weights`, `precision`, `bias`).

    Also `peers`, each item's nearest others in the pool; and `neighbour_classes`, the labels of
    its nearest training items, if there are any.
    """

    name = "opinions"
    title = "second opinions"
    regression = False
    splits = ("pool",)

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        return workspace.obstacle("outputs", split)

    def _inputs(self, workspace: "Workspace") -> list[tuple[str, str]]:
        return [(name, split) for name in INPUTS for split in workspace.split_names]

    def prepare(self, workspace: "Workspace", split: str) -> None:
        for pair in self._inputs(workspace):
            workspace.find(*pair, compute=True)

    def recipe(self, workspace: "Workspace", split: str) -> object:
        usable = [pair for pair in self._inputs(workspace) if not workspace.obstacle(*pair)]
        train = workspace.split("train").key if "train" in workspace.split_names else None
        keys = [workspace.signal_key(*pair) for pair in usable]
        return VERSION, keys, train, workspace.classes, workspace.settings.seed

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        own, seed, device = view(workspace, split), workspace.settings.seed, workspace.device
        workspace.progress("Weighing second opinions", 0, 0)
        if _can_teach(workspace):
            rows = training_rows(workspace)
            whole = len(rows) == len(workspace.split("train"))
            known = {k: v if whole else v[rows] for k, v in view(workspace, "train").items()}
            labels = workspace.labels("train")[rows]
            weigh = trust.with_training if same_model(workspace) else trust.with_labels_only
            asked, trusted = weigh(known, labels, own, seed, device)
        else:
            asked, trusted = trust.without_training(own, seed, device)
        table = Table.of(list(asked.by_name.values()), own["logits"].argmax(axis=1))
        vectors = workspace.signal("space", split)["vectors"]
        count = 0 if origin(workspace, split)[1] == "logits" else PEERS
        entry.put(
            candidates=table.candidates,
            values=table.values,
            names=np.array(list(asked.by_name)),
            weights=trusted.weights,
            precision=trusted.precision,
            bias=trusted.bias,
            peers=nearest(vectors, vectors, count, device, np.arange(len(vectors)))[1],
        )
        weight = dict(zip(asked.by_name, trusted.weights, strict=True))
        # An embedder that has earned no trust would give a misleading reason.
        for space, classes in asked.neighbour_classes.items():
            if space == "features" or weight[f"{space} probe"] + weight[f"{space} votes"] > 0.1:
                entry.put(neighbour_classes=classes)
                break
