"""Signals that hold the pool up against the labelled training split."""

import numpy as np

from dlprio_core.core.arrays import IntArray
from dlprio_core.data.dataset import Dataset
from dlprio_core.signals.outputs import OUTPUTS, uses_stand_in
from dlprio_core.signals.preview import PREVIEW
from dlprio_core.signals.store import Signal, SignalStore, Value


def training_obstacle(dataset: Dataset) -> str | None:
    if "train" not in dataset.split_names or not dataset.split("train").has_labels:
        return "the project has no labelled train split"
    return None


def same_model(dataset: Dataset) -> bool:
    """Return False if one split has the model's outputs, and the other only a stand-in's."""
    return len({uses_stand_in(dataset, split) for split in dataset.split_names}) == 1


def training_rows(signals: SignalStore) -> IntArray:
    """Return the training items that have a label and sound outputs."""
    outputs, labelled = signals.lookup(OUTPUTS, "train"), signals.dataset.labels("train").present
    return np.flatnonzero(labelled & outputs.sound if outputs else labelled)


def feature_obstacle(signals: SignalStore) -> str | None:
    """Return why train and the pool have no features in common."""
    dataset = signals.dataset
    if all(map(dataset.runs_model, dataset.split_names)):
        reachable = signals.get(PREVIEW, dataset.split_names[0]).feature_width
        return None if reachable else "a saved program's layers cannot be reached"
    if not all("features" in split.given for split in dataset.splits):
        return "that takes a model, or `features` for both splits"
    widths = {split.given["features"].shape[1] for split in dataset.splits}
    return None if len(widths) == 1 else "the two splits' `features` differ in width"


class AgainstTraining(Signal[Value]):
    """A signal of the pool that also depends on train's outputs and labels."""

    splits = ("pool",)

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        return (
            training_obstacle(signals.dataset)
            or signals.obstacle(OUTPUTS, "train")
            or signals.obstacle(OUTPUTS, split)
            or (None if same_model(signals.dataset) else "only one split has the model's outputs")
        )

    def recipe(self, signals: SignalStore, split: str) -> object:
        if self.obstacle(signals, split):
            return None
        dataset = signals.dataset
        outputs = [signals.key(OUTPUTS, name) for name in ("train", split)]
        return outputs, dataset.split("train").key, dataset.class_map.key, signals.settings.seed


def logits_obstacle(dataset: Dataset) -> str | None:
    """Return why a method that is defined on a classifier's logits does not apply."""
    return None if dataset.task.gives_class_logits else f"the task is {dataset.task.title}"
