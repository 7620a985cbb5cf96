"""What one space of vectors says of labelled items, each judged by the others alone."""

from dataclasses import dataclass

import numpy as np

from dlprio_core.arrays import FloatArray, IntArray, log_softmax
from dlprio_core.models.kernel import KernelRidge
from dlprio_core.models.neighbours import nearest
from dlprio_core.models.probe import Projection
from dlprio_core.opinions.sources import NEIGHBOUR_WIDTH, NEIGHBOURS, class_shares, vote_log_probs

WIDTH = 256
CROWD = 1000
SHARPNESS = 8.0
"""Turns least-squares scores, which run from about 0 to 1, into logits."""


@dataclass(frozen=True)
class Survey:
    """`labels` of -1 teach nothing. The first `count` items are judged; the rest only teach."""

    vectors: FloatArray
    labels: IntArray
    count: int
    neighbours: IntArray
    similarities: FloatArray
    ridge: KernelRidge

    @classmethod
    def of(cls, raw: FloatArray, labels: IntArray, count: int, seed: int, device: str) -> "Survey":
        vectors = Projection.fit(raw, WIDTH).apply(raw)
        taught, near = np.flatnonzero(labels >= 0), vectors[:, :NEIGHBOUR_WIDTH]
        own = np.where(labels >= 0, np.cumsum(labels >= 0) - 1, -1)[:count]
        similarities, rows = nearest(near[taught], near[:count], NEIGHBOURS, device, own)
        ridge = KernelRidge(vectors, taught, seed)
        return cls(vectors, labels, count, taught[rows], similarities, ridge)

    def classes(self, classes: int) -> dict[str, FloatArray]:
        """Log-probabilities by a kernel classifier, and by the neighbours' votes."""
        taught = self.ridge.taught
        given = (self.labels[taught, None] == np.arange(classes)).astype(np.float32)
        first = self.ridge.left_out(given)[taught]
        # Again, with the labels that the others speak against giving way to what they say.
        belief = np.exp(log_softmax(SHARPNESS * first + np.log(0.95 * given + 0.05 / classes)))
        scores = self.ridge.left_out(belief, given)[: self.count]
        shares = class_shares(self.labels[taught], classes)
        votes = vote_log_probs(self.labels[self.neighbours], shares)
        return {"kernel": log_softmax(SHARPNESS * scores), "votes": votes}

    def values(self, targets: FloatArray) -> FloatArray:
        """A regression's targets, as the other items predict them."""
        given = targets[self.ridge.taught]
        first = self.ridge.left_out(given)[self.ridge.taught]
        gaps = np.linalg.norm(given - first, axis=1, keepdims=True)
        kept = np.minimum(1, 2 * np.median(gaps) / np.maximum(gaps, 1e-30)) ** 2
        return self.ridge.left_out(first + kept * (given - first))[: self.count]

    def remoteness(self, seed: int, device: str) -> FloatArray:
        """(count, 2): the distance to the nearest items, and to the nearest in a sample.

        A foreign cluster keeps its members company in the first, but not in the second.
        """
        near = self.vectors[:, :NEIGHBOUR_WIDTH]
        crowd = np.random.default_rng(seed).permutation(len(near))[:CROWD]
        own = np.full(len(near), -1)
        own[crowd] = np.arange(len(crowd))
        far = nearest(near[crowd], near[: self.count], NEIGHBOURS, device, own[: self.count])[0]
        means = [self.similarities[:, :10].mean(axis=1), far[:, far.shape[1] // 2 :].mean(axis=1)]
        return np.log(np.maximum(1 - np.column_stack(means), 1e-4))


def standardised(values: FloatArray) -> FloatArray:
    """Each column in its own robust standard deviations from its median, within bounds."""
    low, middle, high = np.quantile(values, [0.16, 0.5, 0.84], axis=0)
    spread = np.maximum((high - low) / 2, 0.2 * values.std(axis=0) + 1e-12)
    return ((values - middle) / spread).clip(-3, 8).astype(np.float32)
