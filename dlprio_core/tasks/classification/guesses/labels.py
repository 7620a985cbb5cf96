"""Gathering opinions of given labels, and how far to trust each before the first verdict."""

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, by_spans, softmax
from dlprio_core.numerics.neighbours import nearest
from dlprio_core.numerics.probe import out_of_fold_log_probs, stratified_folds
from dlprio_core.ranking.blending import blend
from dlprio_core.ranking.blending.blend import Table
from dlprio_core.ranking.blending.survey import Survey
from dlprio_core.tasks.classification.guesses.sources import (
    NEIGHBOUR_WIDTH,
    NEIGHBOURS,
    TRIAL_ITEMS,
)
from dlprio_core.tasks.classification.guesses.trust import (
    FEWEST_ITEMS,
    WEIGHT_SPREAD,
    usual_weights,
)

NOISE = 0.05
"""The share of labels that are taken to be wrong before any verdict."""
WELL_LEARNT = 1 / 6
"""A model that agrees with this share of the rejected labels has learnt them by heart."""
LEAST_OWN = 0.35
REJECTED = 0.02
"""The independent opinions reject a label to which they give less than this."""
FEATURES_SHARE = 0.6
"""The length of the model's features beside the embeddings, in the space that joins them."""


def _foretelling(table: Table, views: FloatArray) -> FloatArray:
    """The mix of `views` (opinions, views) that best foretells slot 0: (opinions,)."""
    (items, slots), count = table.candidates.shape, views.shape[1]
    tried = Table(np.zeros_like(table.candidates), table.values @ views.astype(np.float32))
    prior = np.full(count, 1 / count), np.eye(count) / WEIGHT_SPREAD**2, np.zeros(1)
    first, slips = np.zeros(items, np.int64), np.full(items, NOISE / slots)
    return views @ blend.fit(tried, first, np.ones(items), *prior, np.zeros(count), slips=slips)[0]


def first_weights(table: Table, independent: BoolArray, own: FloatArray) -> FloatArray:
    """A weight per opinion, of which the first is the model's. `own` is its views' proportions.

    A model that has learnt its labels by heart foretells them best, and is worth least. That
    shows in its agreeing with labels that the independent opinions reject.
    """
    others = np.eye(len(own))[:, independent]
    weights = _foretelling(table, np.column_stack([own, others]))
    if independent.any():
        alone = _foretelling(table, others)
        unbiased = np.zeros(table.candidates.max() + 1)
        rejected = table.log_probs(alone, unbiased)[:, 0] < np.log(REJECTED)
        agrees = table.values[rejected, :, 0].argmax(axis=1) == 0
        by_heart = min(1, (agrees.sum() + 1) / (len(agrees) + 4) / WELL_LEARNT)
        weights += by_heart * (alone - weights)
    return np.maximum(weights, LEAST_OWN * own)


def _weighed(
    opinions: dict[str, FloatArray], own: dict[str, float], labels: IntArray
) -> tuple[Table, FloatArray]:
    table = Table.of(list(opinions.values()), np.maximum(labels, 0))
    labelled = np.flatnonzero(labels >= 0)
    shares = np.array([own.get(name, 0.0) for name in opinions]) / sum(own.values())
    independent = np.array([name not in own for name in opinions])
    trial = table.rows(labelled[:: 1 + len(labelled) // TRIAL_ITEMS])
    return table, first_weights(trial, independent, shares)


def _second_thoughts(
    surveys: dict[str, Survey], beliefs: FloatArray, seed: int, device: str
) -> dict[str, FloatArray]:
    """Opinions that learn from what each item is now believed to be, and not from its label."""
    (count, classes), first = beliefs.shape, next(iter(surveys.values()))
    believed, rows = np.r_[beliefs.argmax(axis=1), first.labels[count:]], np.arange(count)
    folds = stratified_folds(believed, seed)
    opinions = {"probe": out_of_fold_log_probs(first.vectors, believed, classes, folds, rows)}
    if count >= FEWEST_ITEMS and "features" in list(surveys)[1:]:
        parts = (first.vectors, FEATURES_SHARE * surveys["features"].vectors)
        joint = np.hstack([part[:count, :NEIGHBOUR_WIDTH] for part in parts])
        near = nearest(joint, joint, NEIGHBOURS, device, rows)[1]
        opinions["joint votes"] = by_spans(
            lambda part: np.log(beliefs[near[part]].mean(axis=1) + 0.2 / classes),
            count,
            NEIGHBOURS * classes,
        )
    return opinions


def gather(
    model: dict[str, FloatArray],
    surveys: dict[str, Survey],
    labels: IntArray,
    seed: int,
    device: str,
) -> tuple[list[str], Table, FloatArray]:
    """Every opinion's name, their table with the label in slot 0, and their weights."""
    opinions, classes = dict(model), model["model"].shape[1]
    for space, survey in surveys.items():
        opinions |= {f"{space} {name}": found for name, found in survey.classes(classes).items()}
    own = dict(zip(model, usual_weights(model), strict=True))
    own |= {name: 0.25 for name in opinions if name.startswith("features")}
    table, weights = _weighed(opinions, own, labels)
    if surveys:

        def believed(part: slice) -> FloatArray:
            given = (labels[part, None] == np.arange(classes)) * (1 - NOISE) + NOISE / classes
            pooled = sum(w * said[part] for w, said in zip(weights, opinions.values(), strict=True))
            return softmax(pooled + np.log(given)).astype(np.float32)

        beliefs = by_spans(believed, len(labels), classes)
        opinions |= _second_thoughts(surveys, beliefs, seed, device)
        own |= {"joint votes": 0.5} if "joint votes" in opinions else {}
        own |= {"probe": 0.25} if list(surveys) == ["features"] else {}
        table, weights = _weighed(opinions, own, labels)
    return list(opinions), table, weights
