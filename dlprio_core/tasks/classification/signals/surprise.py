"""Distance-based surprise adequacy (Kim et al. 2019)."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.numerics.neighbours import closest
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.training_set import AgainstTraining, feature_obstacle, training_rows

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


def distance_surprise(
    known: FloatArray,
    known_classes: IntArray,
    activations: FloatArray,
    predicted: IntArray,
    device: str = "cpu",
) -> FloatArray:
    """|x - a| / |a - b| for each row x of `activations`.

    a is the nearest known activation of x's predicted class, and b the nearest to a of another.
    A class that was never predicted in training is as surprising as anything seen.
    """
    surprise = np.full(len(activations), np.nan)
    for guess in np.unique(predicted):
        same, other = known[known_classes == guess], known[known_classes != guess]
        if len(same) and len(other):
            rows = np.flatnonzero(predicted == guess)
            anchors, back = np.unique(closest(same, activations[rows], device), return_inverse=True)
            a = same[anchors]
            gap = np.linalg.norm(a - other[closest(other, a, device)], axis=1)
            near = np.linalg.norm(activations[rows] - a[back], axis=1)
            surprise[rows] = near / np.maximum(gap[back], 1e-12)
    return np.nan_to_num(surprise, nan=np.nanmax(surprise, initial=0) + 1)


class Surprise(AgainstTraining):
    """`surprise` (items,)."""

    name = "surprise"
    title = "distances to training activations"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        return super().obstacle(workspace, split) or feature_obstacle(workspace)

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        train, own = (workspace.signal("outputs", name) for name in ("train", split))
        workspace.progress("Measuring distances to the training items", 0, 0)
        rows = training_rows(workspace)
        known = train["features"][rows], workspace.predicted("train")[rows]
        queries = own["features"], workspace.predicted(split)
        entry.put(surprise=distance_surprise(*known, *queries, workspace.device))
