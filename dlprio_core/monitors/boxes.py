"""Three-verdict box monitors (Al-Qadasi et al. 2022; Wu et al. 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from dlprio_core.core.arrays import Arrays, BoolArray, FloatArray, IntArray, chunks, class_members
from dlprio_core.numerics.device import to_device
from dlprio_core.numerics.hierarchy import k_means

ACCEPTED, UNCERTAIN, REJECTED = 0, 1, 2
MONITOR_VERDICTS = ("accepted", "uncertain", "rejected")
VERDICT_WORDS = (
    "Its {} are like those of correct predictions in training",
    "Its {} are like those of both correct and wrong predictions in training",
    "Its {} are unlike those of any correct prediction in training",
)
"""Of each monitor verdict, with {} for what the boxes watch."""
MOST_CLUSTERS, CELLS = 50, 2**19


def default_tau(accuracy: float) -> float:
    return 0.4 if accuracy > 0.98 else 0.05


def tau_clusters(vectors: FloatArray, taus: Sequence[float], seed: int) -> list[IntArray]:
    """Cluster for each tau: k-means at the first k with 1 - inertia(k + 1) / inertia(k) < tau."""
    clusters = dict.fromkeys(taus, np.zeros(len(vectors), np.int64))
    going = list(taus)
    if 2 * len(vectors) < vectors.shape[1]:  # the same distances, in the few dimensions they fill
        vectors = np.linalg.qr((vectors - vectors.mean(axis=0)).T)[1].T
    inertia = float(np.square(vectors - vectors.mean(axis=0)).sum())
    for k in range(2, min(len(vectors), MOST_CLUSTERS) + 1):
        if inertia <= 0:
            break
        finer = k_means(vectors, k, seed)
        if not (going := [tau for tau in going if 1 - finer.inertia_ / inertia >= tau]):
            break
        clusters |= dict.fromkeys(going, finer.labels_)
        inertia = finer.inertia_
    return [clusters[tau] for tau in taus]


@dataclass(frozen=True)
class MonitorBoxes:
    """One row per box: its bounds (boxes, width), its predicted class, and which kind it is."""

    low: FloatArray
    high: FloatArray
    predicted: IntArray
    correct: BoolArray

    @classmethod
    def for_each(
        cls,
        taus: Sequence[float],
        vectors: FloatArray,
        predicted: IntArray,
        labels: IntArray,
        seed: int,
    ) -> list["MonitorBoxes"]:
        """Group by predicted class, then by correct or not, and put a box round each cluster."""
        each: list[list[Any]] = [[] for _ in taus]
        for rows in class_members(2 * predicted + (labels != predicted)):
            group, guess = vectors[rows], predicted[rows[0]]
            for boxes, clusters in zip(each, tau_clusters(group, taus, seed), strict=True):
                members = [group[clusters == cluster] for cluster in np.unique(clusters)]
                boxes += [(m.min(0), m.max(0), guess, labels[rows[0]] == guess) for m in members]
        return [cls(*map(np.array, zip(*boxes, strict=True))) for boxes in each]

    @classmethod
    def of(cls, arrays: Arrays) -> "MonitorBoxes":
        return cls(*(arrays[field.name] for field in fields(cls)))

    def enlarged(self, enlargement: float) -> "MonitorBoxes":
        margin = enlargement * (self.high - self.low) / 2
        return replace(self, low=self.low - margin, high=self.high + margin)

    def padded(self, share: float) -> "MonitorBoxes":
        """Widen each box by a share of its largest bound."""
        margin = share * np.maximum(np.abs(self.low), np.abs(self.high)).max(axis=1, keepdims=True)
        return replace(self, low=self.low - margin, high=self.high + margin)

    def verdicts(self, vectors: FloatArray, predicted: IntArray, gpu: Any = None) -> IntArray:
        """Return each item's monitor verdict, by the boxes of its predicted class alone."""

        def there(array: FloatArray) -> Any:
            return array if gpu is None else to_device(np.asarray(array, vectors.dtype), gpu)

        in_correct, in_incorrect = np.zeros((2, len(vectors)), bool)
        for members in class_members(predicted):
            boxes = np.flatnonzero(self.predicted == predicted[members[0]])
            low, high = there(self.low[boxes]), there(self.high[boxes])
            correct = self.correct[boxes]
            size = (CELLS if gpu is None else 256 * CELLS) // max(1, self.low[boxes].size)
            for rows in chunks(members, max(1, size)):
                own = there(vectors[rows])[:, None]
                inside = ((own >= low) & (own <= high)).all(2)
                inside = inside if gpu is None else inside.cpu().numpy()
                in_correct[rows] = inside[:, correct].any(axis=1)
                in_incorrect[rows] = inside[:, ~correct].any(axis=1)
        return np.where(in_correct, np.where(in_incorrect, UNCERTAIN, ACCEPTED), REJECTED)

    def nearest(self, vector: FloatArray, predicted: int) -> tuple[int, FloatArray] | None:
        """Return the class's closest box of correct predictions, if it has one, and how far each
        dimension lies beyond it: negative below, positive above."""
        own = np.flatnonzero((self.predicted == predicted) & self.correct)
        if not len(own):
            return None
        beyond = vector - np.clip(vector, self.low[own], self.high[own])
        best = np.square(beyond).sum(axis=1).argmin()
        return int(own[best]), beyond[best]

    def reason(self, vector: FloatArray, predicted: int, verdict: int, layer: str) -> str:
        meaning = VERDICT_WORDS[verdict].format("outputs" if layer == "logits" else "features")
        if verdict != REJECTED:
            return f"{meaning}."
        if (nearest := self.nearest(vector, predicted)) is None:
            return "The model never predicted this class correctly in training."
        return f"{meaning}: {np.count_nonzero(nearest[1])} of {len(vector)} leave the nearest box."


def outcomes(verdicts: IntArray, failed: BoolArray) -> dict[str, int]:
    """Count the cells of the paper's Table I, in which a failure is a positive."""
    counts = np.bincount(2 * verdicts.astype(int) + failed, minlength=6).tolist()
    return dict(zip(("TN", "FN", "UN", "UP", "FP", "TP"), counts, strict=True))
