"""Other tools' rankings of data faults, from the same labels, outputs and embeddings as ours."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, chunks, softmax
from dlprio_core.numerics.probe import (
    Projection,
    out_of_fold_log_probs,
    stratified_folds,
)
from dlprio_core.numerics.uncertainty import entropy, gini_impurity
from dlprio_core.ranking.label_checks import PROBE_WIDTH
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore

DIF_SAMPLE = 2000
PASSES = 10


def probe_scores(signals: SignalStore) -> Callable[[IntArray], FloatArray]:
    """Return cleanlab's scores as a function of the labels, by an out-of-fold linear probe."""
    from cleanlab import rank

    raw, classes = signals.get(EMBEDDINGS, "train"), len(signals.dataset.classes)
    vectors, rows = Projection.fit(raw, PROBE_WIDTH).apply(raw), np.arange(len(raw))
    folds = stratified_folds(signals.dataset.labels("train").class_indices, 0)

    def scored(labels: IntArray) -> FloatArray:
        probs = np.exp(out_of_fold_log_probs(vectors, labels, classes, folds, rows))
        return -np.asarray(rank.get_label_quality_scores(labels, probs))

    return scored


def live_probe_order(signals: SignalStore, truth: IntArray, reviews: int) -> IntArray:
    """Return the rows as that probe serves them, if it is refitted on each batch's corrections."""
    scored, size = probe_scores(signals), signals.settings.review.batch_size
    labels, served = signals.dataset.labels("train").class_indices.copy(), np.zeros(0, np.int64)
    while True:
        order = np.argsort(-scored(labels), kind="stable")
        waiting = order[~np.isin(order, served)]
        if len(served) >= reviews:
            return np.r_[served, waiting]
        served = np.r_[served, waiting[:size]]
        labels[served] = truth[served]


def _cleanlab(signals: SignalStore) -> Iterator[tuple[str, FloatArray]]:
    """On the model's own outputs, and on an out-of-fold linear probe of `fused`'s embeddings."""
    from cleanlab import outlier, rank
    from cleanlab.regression.rank import get_label_quality_scores

    given, outputs = signals.dataset.labels("train"), signals.get(OUTPUTS, "train")
    labels = given.class_indices
    if not given.classes:
        columns = zip(given.targets().T, outputs.scores.T, strict=True)
        quality = [get_label_quality_scores(target, guess) for target, guess in columns]
        yield "cleanlab", -np.mean(quality, axis=0)
    else:
        yield "cleanlab", -rank.get_label_quality_scores(labels, softmax(outputs.scores))
    if (embeddings := signals.lookup(EMBEDDINGS, "train")) is None:
        return
    raw = np.asarray(embeddings, np.float32)
    scores = outlier.OutOfDistribution().fit_score(features=raw, verbose=False)
    yield "cleanlab outliers", -scores
    if signals.dataset.classes:
        yield "cleanlab probe", probe_scores(signals)(labels)


def _deep_isolation_forest(signals: SignalStore) -> FloatArray:
    from pyod.models.dif import DIF

    vectors = np.asarray(signals.get(EMBEDDINGS, "train"), np.float32)
    forest = DIF(n_ensemble=10, device="cpu", random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sample = np.random.default_rng(0).permutation(len(vectors))[:DIF_SAMPLE]
        return np.asarray(forest.fit(vectors[sample]).decision_function(vectors))


def _dropout(signals: SignalStore) -> FloatArray:
    """The entropy of the mean probabilities, or the variance of a regression's values."""
    network, data = signals.model.network(), signals.dataset.split("train")
    parts = chunks(np.arange(len(data)), network.batch_size(data))
    passes = np.hstack([network.with_dropout(network.read(data, p), PASSES, 0) for p in parts])
    if not signals.dataset.classes:
        return np.asarray(passes.var(axis=0).mean(axis=1))
    return entropy(softmax(passes).mean(axis=0))


def scores(signals: SignalStore) -> Iterator[tuple[str, FloatArray]]:
    """Higher is more suspicious."""
    yield from _cleanlab(signals)
    if signals.dataset.classes:
        yield "deepgini", gini_impurity(softmax(signals.get(OUTPUTS, "train").scores))
    if signals.dataset.runs_model("train"):
        yield "dif", _deep_isolation_forest(signals)
        yield "dropout", _dropout(signals)
