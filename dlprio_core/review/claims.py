"""Labels, predictions and answers as text, for classes and for a regression's values alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.data.targets import spell
from dlprio_core.signals.workspace import Workspace

PREDICTED_DIGITS = 5
Names = NDArray[Any]


def class_names(workspace: Workspace, indices: IntArray) -> Names:
    """None for -1."""
    return np.array([*workspace.classes, None], dtype=object)[indices]


def given_names(workspace: Workspace, split: str, rows: IntArray) -> Names:
    targets = workspace.split(split).given.get("targets")
    if targets is None:
        return class_names(workspace, workspace.labels(split)[rows])
    spelt = [None if np.isnan(row[0]) else spell(row) for row in targets[rows].tolist()]
    return np.array(spelt, dtype=object)


def output_names(workspace: Workspace, outputs: FloatArray) -> Names:
    """The predictions that these rows of logits or values make."""
    if workspace.regression:
        return np.array([spell(row, PREDICTED_DIGITS) for row in outputs.tolist()], dtype=object)
    return class_names(workspace, outputs.argmax(axis=1))


def predicted_names(workspace: Workspace, split: str, rows: IntArray) -> Names:
    return output_names(workspace, workspace.signal("outputs", split)[workspace.scores][rows])
