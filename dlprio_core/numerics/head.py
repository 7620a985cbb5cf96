"""A linear classifier on embeddings that are blended with their neighbours'."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, log_softmax, unit_rows
from dlprio_core.numerics.axes import principal_axes
from dlprio_core.numerics.logistic import fit_logistic
from dlprio_core.numerics.neighbours import nearest
from dlprio_core.numerics.probe import PROBE_WIDTH, SAMPLE, UNSEEN, Projection
from dlprio_core.numerics.threads import by_threads

STRETCH = 3.0
"""Longer vectors mean a weaker penalty than a probe's, which must withstand wrong labels."""
NEIGHBOURS, SEARCHED_AXES = 10, 128
LOWEST = -30.0
"""The log-probability of a class without examples."""


def _mean_over(values: FloatArray, near: IntArray) -> FloatArray:
    """Average the rows of `values` that each row of `near` lists."""
    from scipy.sparse import csr_array

    count, k = near.shape
    weights = np.full(count * k, 1 / max(k, 1), np.float32)
    shares = csr_array((weights, near.ravel(), k * np.arange(count + 1)), (count, len(values)))
    return np.asarray(shares @ values)


@dataclass(frozen=True)
class Crowd:
    """A sample of unlabelled items. Moving each vector halfway to its neighbours there removes
    much of its noise, which few labels could not."""

    projection: Projection
    members: FloatArray
    """Projected."""

    def neighbours(
        self, vectors: FloatArray, device: str = "cpu", own: IntArray | None = None
    ) -> IntArray:
        """Return each vector's nearest members, apart from its `own` place among them."""
        strongest = replace(
            self.projection,
            axes=self.projection.axes[:, :SEARCHED_AXES],
            variances=self.projection.variances[:SEARCHED_AXES],
        )
        own = np.full(len(vectors), -1) if own is None else own
        members = self.members[:, :SEARCHED_AXES]
        return nearest(members, strongest.apply(vectors), NEIGHBOURS, device, own)[1]

    def blended(self, vectors: FloatArray, near: IntArray) -> FloatArray:
        return (self.projection.apply(vectors) + _mean_over(self.members, near)) / 2


@dataclass(frozen=True)
class LinearHead:
    crowd: Crowd
    slopes: FloatArray
    """(width, classes), for blended vectors."""
    bias: FloatArray

    @cached_property
    def _folded(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Slopes and a bias for raw vectors, and the crowd's logits: blending those is quicker."""
        projection, half = self.crowd.projection, self.slopes / 2
        slopes = projection.matrix @ half
        return slopes, self.bias - projection.centre @ slopes, self.crowd.members @ half

    def log_probs(self, vectors: FloatArray, near: IntArray) -> FloatArray:
        slopes, bias, of_crowd = self._folded

        def scored(part: slice) -> FloatArray:
            logits = unit_rows(vectors[part]) @ slopes + _mean_over(of_crowd, near[part]) + bias
            return np.maximum(log_softmax(logits), LOWEST)

        return by_threads(scored, len(vectors), int(np.clip(len(bias), 256, 1024)))


def fit_heads(
    crowd: Crowd,
    blended: FloatArray,
    labels: IntArray,
    teaching: BoolArray,
    classes: int,
    device: str = "cpu",
) -> list[LinearHead]:
    """Fit a head on each column of `teaching` (items, heads). With none, it knows nothing."""
    if not teaching.any():
        nothing = np.zeros((blended.shape[1], classes), np.float32)
        return [LinearHead(crowd, nothing, nothing[0])] * teaching.shape[1]
    fits = fit_logistic(STRETCH * blended, labels, teaching, classes, device)
    return [LinearHead(crowd, STRETCH * slopes, bias) for slopes, bias in zip(*fits, strict=True)]


def fit_layer(
    features: FloatArray, labels: IntArray, classes: int
) -> tuple[FloatArray, FloatArray]:
    """Fit a network's last layer on its features, of any length: slopes and a bias."""
    centre = features.mean(axis=0)
    sample = (features - centre)[:: 1 + len(features) // SAMPLE]
    variances, axes = principal_axes(sample, PROBE_WIDTH)
    matrix = STRETCH * Projection(centre, axes, np.maximum(variances, 1e-12), 0).matrix
    everything = np.ones((len(labels), 1), bool)
    (slopes,), (bias,) = fit_logistic((features - centre) @ matrix, labels, everything, classes)
    return matrix @ slopes, np.maximum(bias, UNSEEN) - centre @ matrix @ slopes
