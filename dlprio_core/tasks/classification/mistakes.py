"""The confirmed mistakes: which classes they confuse, and where they lie."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dlprio_core.core.answers import Answers
from dlprio_core.core.arrays import FloatArray, IntArray, softmax
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.insights.rates import Rates
from dlprio_core.ranking.fitting import Fitter, rankings_folder
from dlprio_core.ranking.registry import ready_rankers
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.training_set import feature_obstacle, same_model, training_obstacle

BOUNDARY = (0.7, 1.3)
CONFIDENT = 0.9
KINDS = (
    "Near the predicted class's centroid",
    "Near the boundary",
    "Near the true class's centroid",
)


def confusions(rates: Rates) -> pd.DataFrame:
    """Count each pair of `true` and `claimed` class among the items known, commonest first."""
    rows = np.flatnonzero(rates.counted & rates.answers.labels.present)
    true = rates.answers.labels.class_indices
    pairs = pd.DataFrame({"true": true[rows], "claimed": rates.claims.class_indices[rows]})
    return pairs.value_counts().reset_index()


def distance_ratios(
    vectors: FloatArray, predicted: IntArray, true: IntArray, centroids: FloatArray
) -> FloatArray:
    """Divide the distance to the predicted centroid by that to the true one (the paper's eq. 7)."""
    near, far = (np.linalg.norm(vectors - centroids[c], axis=1) for c in (predicted, true))
    return near / np.maximum(far, 1e-12)


def centroids_of(vectors: FloatArray, labels: IntArray, wanted: IntArray) -> FloatArray:
    """Return the mean vector of each wanted class, which is NaN for one that has no items."""
    rows = np.flatnonzero(np.isin(labels, wanted))
    means = pd.DataFrame(vectors[rows]).groupby(labels[rows]).mean()
    return np.asarray(means.reindex(wanted))


@dataclass(frozen=True)
class Mistakes:
    """An entry per confirmed failure."""

    rows: IntArray
    ratios: FloatArray
    confidence: FloatArray

    @classmethod
    def of(cls, rates: Rates) -> "Mistakes":
        """Place the failures. Centroids are train's, or else of the pool's likeliest classes."""
        signals, rows = rates.queue.signals, np.flatnonzero(rates.finds)
        own = signals.get(OUTPUTS, "pool")
        layer = "logits" if feature_obstacle(signals) else signals.settings.boxes.layer
        claims = rates.claims.class_indices
        classes = rates.answers.or_else(rates.claims).labels.class_indices
        wanted, places = np.unique(np.r_[claims[rows], classes[rows]], return_inverse=True)
        centroids = centroids_of(own.layer(layer), np.where(rates.counted, classes, -1), wanted)
        train = None if training_obstacle(signals.dataset) else signals.lookup(OUTPUTS, "train")
        if train is not None and same_model(signals.dataset):
            taught = centroids_of(
                train.layer(layer), signals.dataset.labels("train").class_indices, wanted
            )
            centroids = np.where(np.isnan(taught), centroids, taught)
        predicted, true = places.reshape(2, -1)
        ratios = distance_ratios(own.layer(layer)[rows], predicted, true, centroids)
        confidence = softmax(own.scores[rows]).max(axis=1)
        return cls(rows, np.nan_to_num(ratios, nan=1.0), confidence)

    @property
    def kinds(self) -> IntArray:
        """Positions in KINDS."""
        return np.digitize(self.ratios, BOUNDARY, right=True)

    @property
    def confident(self) -> IntArray:
        """The rows of those that the model was sure of, surest first."""
        order = np.argsort(-self.confidence, kind="stable")
        return self.rows[order[self.confidence[order] >= CONFIDENT]]


def found_by_method(rates: Rates, mistakes: Mistakes) -> tuple[int, pd.DataFrame]:
    """Make the paper's Table V: a budget of as many reviews as the pool likely holds failures,
    and how many of each kind each method ranks within it, with no label or verdict to go on."""
    signals, budget = rates.queue.signals, round(float(rates.expected.sum()))
    nothing = rates.claims.only(np.zeros(len(rates.claims), bool))
    boundary, table = mistakes.kinds == 1, []
    for ranker in ready_rankers(signals, FAILURES, "pool"):
        fitter = Fitter(signals, "pool", ranker, lambda: nothing, rankings_folder(signals.dataset))
        ranking = fitter.fit(Answers.of(nothing)).ranking
        if ranking.method == ranker.name:
            scores = np.where(rates.counted, ranking.scores, -np.inf)
            within = np.isin(mistakes.rows, np.argsort(-scores, kind="stable")[:budget])
            table.append((ranker.title, (within & boundary).sum(), (within & ~boundary).sum()))
    found = pd.DataFrame(table, columns=["method", "near_boundary", "near_centroid"])
    return budget, found.iloc[np.argsort(-found.sum(axis=1, numeric_only=True), kind="stable")]
