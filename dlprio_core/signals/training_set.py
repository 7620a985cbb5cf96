"""Signals that hold the pool up against the labelled training split."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import IntArray
from dlprio_core.signals.base import Signal
from dlprio_core.signals.outputs import uses_probe

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


def training_obstacle(workspace: "Workspace") -> str | None:
    if "train" not in workspace.split_names or not workspace.split("train").has_labels:
        return "the project has no labelled train split"
    return None


def same_model(workspace: "Workspace") -> bool:
    """False if one split has the model's outputs, and the other only a stand-in's."""
    return len({uses_probe(workspace, split) for split in workspace.split_names}) == 1


def training_rows(workspace: "Workspace") -> IntArray:
    """The training items that have a label and sound outputs."""
    broken = (workspace.find("outputs", "train") or {}).get("broken", False)
    return np.flatnonzero((workspace.labels("train") >= 0) & np.logical_not(broken))


def feature_obstacle(workspace: "Workspace") -> str | None:
    """Why train and the pool have no features in common."""
    given = [workspace.split(name).given.get("features") for name in workspace.split_names]
    if all(map(workspace.runs_model, workspace.split_names)):
        reachable = workspace.signal("sample", workspace.split_names[0])["feature_width"][0]
        return None if reachable else "a saved program's layers cannot be reached"
    if any(features is None for features in given):
        return "that takes a model, or `features` for both splits"
    widths = {features.shape[1] for features in given if features is not None}
    return None if len(widths) == 1 else "the two splits' `features` differ in width"


class AgainstTraining(Signal):
    """A signal of the pool that also depends on train's outputs and labels."""

    regression = False
    splits = ("pool",)

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        return (
            training_obstacle(workspace)
            or workspace.obstacle("outputs", "train")
            or workspace.obstacle("outputs", split)
            or (None if same_model(workspace) else "only one split has the model's outputs")
        )

    def recipe(self, workspace: "Workspace", split: str) -> object:
        if self.obstacle(workspace, split):
            return None
        outputs = [workspace.signal_key("outputs", name) for name in ("train", split)]
        return outputs, workspace.split("train").key, workspace.classes, workspace.settings.seed
