"""The confirmed mistakes: which classes they confuse, and where they lie."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import FloatArray, IntArray, softmax
from dlprio_core.insights.rates import Rates
from dlprio_core.ranking import find_ranker
from dlprio_core.ranking.contract import NO_ANSWER
from dlprio_core.ranking.fitting import Fitter
from dlprio_core.signals.training_set import feature_obstacle, same_model, training_obstacle
from dlprio_core.simulation.replay import ready_methods

BOUNDARY = (0.7, 1.3)
CONFIDENT = 0.9
KINDS = (
    "Near the predicted class's centroid",
    "Near the boundary",
    "Near the true class's centroid",
)


def confusions(rates: Rates) -> pd.DataFrame:
    """`true`, `claimed` and `count` for each pair of classes among the items known, by count."""
    rows = np.flatnonzero(rates.counted & (rates.answers >= 0))
    pairs = pd.DataFrame({"true": rates.answers[rows], "claimed": rates.claims[rows]})
    return pairs.value_counts().reset_index()


def distance_ratios(
    vectors: FloatArray, predicted: IntArray, true: IntArray, centroids: FloatArray
) -> FloatArray:
    """DeepAbstraction's equation 7: to the predicted class's centroid, over to the true one's."""
    near, far = (np.linalg.norm(vectors - centroids[c], axis=1) for c in (predicted, true))
    return near / np.maximum(far, 1e-12)


def centroids_of(vectors: FloatArray, labels: IntArray, classes: int) -> FloatArray:
    """(classes, width), with NaN for a class that has no items."""
    rows = np.flatnonzero(labels >= 0)
    means = pd.DataFrame(vectors[rows]).groupby(labels[rows]).mean()
    return np.asarray(means.reindex(range(classes)))


@dataclass(frozen=True)
class Mistakes:
    """An entry per confirmed failure."""

    rows: IntArray
    ratios: FloatArray
    confidence: FloatArray

    @classmethod
    def of(cls, rates: Rates) -> "Mistakes":
        """Centroids are of train; or, for want of it, of the pool's known or predicted classes."""
        workspace, rows = rates.desk.workspace, np.flatnonzero(rates.finds)
        count, own = len(workspace.classes), workspace.signal("outputs", "pool")
        layer = "logits" if feature_obstacle(workspace) else workspace.settings.boxes.layer
        classes = np.where(rates.known, rates.answers, rates.claims)
        centroids = centroids_of(own[layer], np.where(rates.counted, classes, -1), count)
        train = None if training_obstacle(workspace) else workspace.find("outputs", "train")
        if train is not None and same_model(workspace):
            taught = centroids_of(train[layer], workspace.labels("train"), count)
            centroids = np.where(np.isnan(taught), centroids, taught)
        ratios = distance_ratios(own[layer][rows], rates.claims[rows], classes[rows], centroids)
        confidence = softmax(own["logits"][rows]).max(axis=1)
        return cls(rows, np.nan_to_num(ratios, nan=1.0), confidence)

    @property
    def kinds(self) -> IntArray:
        """Positions in KINDS."""
        return (self.ratios > BOUNDARY[0]).astype(int) + (self.ratios > BOUNDARY[1])

    @property
    def confident(self) -> IntArray:
        """The rows of those that the model was sure of, surest first."""
        order = np.argsort(-self.confidence, kind="stable")
        return self.rows[order[self.confidence[order] >= CONFIDENT]]


def found_by_method(rates: Rates, mistakes: Mistakes) -> tuple[int, pd.DataFrame]:
    """The paper's Table V: a budget of as many reviews as the pool is thought to hold failures,
    and how many of each kind each method ranks within it, with no label or verdict to go on."""
    workspace, budget = rates.desk.workspace, round(float(rates.expected.sum()))
    nothing, boundary, table = np.full(len(rates.answers), NO_ANSWER), mistakes.kinds == 1, []
    for name in ready_methods(workspace, "failures", "pool"):
        ranker = find_ranker("failures", name)
        fitter = Fitter(workspace, "failures", "pool", ranker, lambda: nothing, workspace.rankings)
        ranking = fitter.fit(nothing).ranking
        if ranking.method == name:
            scores = np.where(rates.counted, ranking.scores, -np.inf)
            within = np.isin(mistakes.rows, np.argsort(-scores, kind="stable")[:budget])
            table.append((ranker.title, (within & boundary).sum(), (within & ~boundary).sum()))
    found = pd.DataFrame(table, columns=["method", "near_boundary", "near_centroid"])
    return budget, found.iloc[np.argsort(-found.sum(axis=1, numeric_only=True), kind="stable")]
