"""Three-verdict box monitors (Al-Qadasi et al. 2022; Wu et al. 2021)."""

import warnings
from dataclasses import dataclass

import numpy as np

from dlprio_core.arrays import BoolArray, FloatArray, IntArray

ACCEPTED, UNCERTAIN, REJECTED = 0, 1, 2
MONITOR_VERDICTS = ("accepted", "uncertain", "rejected")
MOST_CLUSTERS = 50


def default_tau(accuracy: float) -> float:
    return 0.4 if accuracy > 0.98 else 0.05


def tau_clusters(vectors: FloatArray, tau: float, seed: int) -> IntArray:
    """k-means at the first k for which 1 - inertia(k + 1) / inertia(k) < tau: (items,)."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    clusters = np.zeros(len(vectors), np.int64)
    inertia = float(np.square(vectors - vectors.mean(axis=0)).sum())
    for k in range(2, min(len(vectors), MOST_CLUSTERS) + 1):
        if inertia <= 0:
            break
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct vectors than k
            finer = KMeans(k, n_init=1, random_state=seed).fit(vectors)
        if 1 - finer.inertia_ / inertia < tau:
            break
        clusters, inertia = finer.labels_, finer.inertia_
    return clusters


@dataclass(frozen=True)
class Boxes:
    """One row per box: its bounds (boxes, width), its predicted class, and which kind it is."""

    low: FloatArray
    high: FloatArray
    predicted: IntArray
    correct: BoolArray

    @classmethod
    def build(
        cls, vectors: FloatArray, predicted: IntArray, labels: IntArray, tau: float, seed: int
    ) -> "Boxes":
        """Group by predicted class, then by correct or not, and put a box round each cluster."""
        boxes = []
        for guess in np.unique(predicted):
            for correct in (True, False):
                group = vectors[(predicted == guess) & ((labels == guess) == correct)]
                clusters = tau_clusters(group, tau, seed) if len(group) else np.zeros(0)
                members = [group[clusters == cluster] for cluster in np.unique(clusters)]
                boxes += [(m.min(axis=0), m.max(axis=0), guess, correct) for m in members]
        return cls(*map(np.array, zip(*boxes, strict=True)))

    def verdicts(
        self, vectors: FloatArray, predicted: IntArray, enlargement: float = 0
    ) -> IntArray:
        """(items,) monitor verdicts. An item is looked up only under its predicted class."""
        margin = enlargement * (self.high - self.low) / 2
        low, high = self.low - margin, self.high + margin
        in_correct, in_incorrect = np.zeros((2, len(vectors)), bool)
        for guess in np.unique(predicted):
            rows = np.flatnonzero(predicted == guess)
            own = vectors[rows]
            for box in np.flatnonzero(self.predicted == guess):
                inside = in_correct if self.correct[box] else in_incorrect
                inside[rows] |= ((own >= low[box]) & (own <= high[box])).all(axis=1)
        return np.where(in_correct, np.where(in_incorrect, UNCERTAIN, ACCEPTED), REJECTED)
