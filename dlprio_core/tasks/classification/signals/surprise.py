"""Distance-based surprise adequacy (Kim et al. 2019)."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.numerics.neighbours import closest
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore, Stage
from dlprio_core.signals.training_set import AgainstTraining, feature_obstacle, training_rows


def distance_surprise(
    known: FloatArray,
    known_classes: IntArray,
    activations: FloatArray,
    predicted: IntArray,
    device: str = "cpu",
) -> FloatArray:
    """Return |x - a| / |a - b| for each row x of `activations`.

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


class SurpriseSignal(AgainstTraining[FloatArray]):
    name = "surprise"
    title = "distances to training activations"
    value = "surprise"
    stage = Stage.LATER

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        return super().obstacle(signals, split) or feature_obstacle(signals)

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        train, own = (signals.get(OUTPUTS, name) for name in ("train", split))
        signals.progress("Measuring distances to the training items", 0, 0)
        rows = training_rows(signals)
        known = train.layer("features")[rows], train.predicted[rows]
        queries = own.layer("features"), own.predicted
        entry.put(surprise=distance_surprise(*known, *queries, signals.device))


SURPRISE = SurpriseSignal()
