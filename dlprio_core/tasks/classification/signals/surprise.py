"""Distance-based surprise adequacy (Kim et al. 2019)."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, class_members
from dlprio_core.numerics.neighbours import closest
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore, Stage
from dlprio_core.signals.training_set import AgainstTraining, feature_obstacle, training_rows


def _gaps_to_others(
    known: FloatArray, classes: IntArray, anchors: FloatArray, own: IntArray, device: str
) -> FloatArray:
    """Return each anchor's distance to the nearest known row of another class than its `own`.

    Each half of the classes searches the other, and is then halved. A search for each class would
    copy all the rows as many times as there are classes.
    """
    gaps, present = np.full(len(anchors), np.nan), np.unique(classes)
    if len(present) < 2:
        return gaps
    middle = present[len(present) // 2]
    for side, asking in ((classes < middle, own < middle), (classes >= middle, own >= middle)):
        if asking.any():
            some, others = anchors[asking], known[~side]
            across = np.linalg.norm(some - others[closest(others, some, device)], axis=1)
            within = _gaps_to_others(known[side], classes[side], some, own[asking], device)
            gaps[asking] = np.fmin(across, within)
    return gaps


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
    anchors, surprise = np.full(len(activations), -1), np.full(len(activations), np.nan)
    for rows in class_members(predicted):
        if len(same := np.flatnonzero(known_classes == predicted[rows[0]])):
            anchors[rows] = same[closest(known[same], activations[rows], device)]
    rows = np.flatnonzero(anchors >= 0)
    distinct, back = np.unique(anchors[rows], return_inverse=True)
    gaps = _gaps_to_others(known, known_classes, known[distinct], known_classes[distinct], device)
    near = np.linalg.norm(activations[rows] - known[anchors[rows]], axis=1)
    surprise[rows] = near / np.maximum(gaps[back], 1e-12)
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
