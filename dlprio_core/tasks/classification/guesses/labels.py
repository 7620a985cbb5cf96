"""Gathering guesses of given labels, and how far to trust each before the first verdict."""

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, by_blocks, log_softmax, softmax
from dlprio_core.numerics.neighbours import nearest
from dlprio_core.numerics.probe import out_of_fold_log_probs, stratified_folds
from dlprio_core.ranking.blending import blend
from dlprio_core.ranking.blending.blend import Table
from dlprio_core.ranking.blending.faults import NOISE
from dlprio_core.ranking.blending.survey import FEWEST_ITEMS, NEIGHBOUR_WIDTH, NEIGHBOURS, Survey
from dlprio_core.signals.space import SpaceName
from dlprio_core.tasks.classification.guesses.sources import (
    MODEL,
    TRIAL_ITEMS,
    Guesser,
    Guesses,
    Method,
    class_shares,
    vote_log_probs,
)
from dlprio_core.tasks.classification.guesses.trust import WEIGHT_SPREAD, usual_weights

WELL_LEARNT = 1 / 6
"""A model that agrees with this share of the rejected labels has learnt them by heart."""
LEAST_OWN = 0.35
REJECTED = 0.02
"""The independent guesses reject a label to which they give less than this."""
FEATURES_SHARE = 0.6
"""The length of the model's features beside the embeddings, in the space that joins them."""


SHARPNESS = 8.0
"""Turns least-squares scores, which run from about 0 to 1, into logits."""
BELIEF_PROBE, JOINT_VOTES = Guesser(Method.PROBE), Guesser(Method.VOTES, "joint")


def _by_others(survey: Survey, space: SpaceName, classes: int) -> Guesses:
    """Guess each item's class by a kernel classifier, and by its neighbours' votes."""
    given = survey.labels[survey.ridge.taught]
    scores = survey.ridge.left_out((given[:, None] == np.arange(classes)).astype(np.float32))
    scores *= SHARPNESS
    votes = vote_log_probs(survey.labels[survey.neighbours], class_shares(given, classes))
    kernel = log_softmax(scores[: survey.count])
    return {Guesser(Method.KERNEL, space): kernel, Guesser(Method.VOTES, space): votes}


def _foretelling(table: Table, views: FloatArray) -> FloatArray:
    """Return the mix of `views` (guesses, views) that best foretells slot 0: (guesses,)."""
    (items, slots), count = table.candidates.shape, views.shape[1]
    tried = Table(np.zeros_like(table.candidates), table.values @ views.astype(np.float32))
    prior = np.full(count, 1 / count), np.eye(count) / WEIGHT_SPREAD**2, np.zeros(1)
    first, slips = np.zeros(items, np.int64), np.full(items, NOISE / slots)
    return views @ blend.fit(tried, first, np.ones(items), *prior, np.zeros(count), slips=slips)[0]


def first_weights(table: Table, independent: BoolArray, own: FloatArray) -> FloatArray:
    """Weigh each guess, of which the first is the model's. `own` is its views' proportions.

    A model that has learnt its labels by heart foretells them best, and is worth least. That
    shows in its agreeing with labels that the independent guesses reject.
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
    guesses: Guesses, own: dict[Guesser, float], labels: IntArray
) -> tuple[Table, FloatArray]:
    table = Table.of(list(guesses.values()), np.maximum(labels, 0))
    labelled = np.flatnonzero(labels >= 0)
    shares = np.array([own.get(name, 0.0) for name in guesses]) / sum(own.values())
    independent = np.array([name not in own for name in guesses])
    trial = table.rows(labelled[:: 1 + len(labelled) // TRIAL_ITEMS])
    return table, first_weights(trial, independent, shares)


def _second_thoughts(
    surveys: dict[SpaceName, Survey], beliefs: FloatArray, seed: int, device: str
) -> Guesses:
    """Guesses that learn from what each item is now believed to be, and not from its label."""
    (count, classes), first = beliefs.shape, next(iter(surveys.values()))
    believed, rows = np.r_[beliefs.argmax(axis=1), first.labels[count:]], np.arange(count)
    folds = stratified_folds(believed, seed)
    probed = out_of_fold_log_probs(first.vectors, believed, classes, folds, rows, device)
    guesses = {BELIEF_PROBE: probed}
    if count >= FEWEST_ITEMS and "features" in list(surveys)[1:]:
        parts = (first.vectors, FEATURES_SHARE * surveys["features"].vectors)
        joint = np.hstack([part[:count, :NEIGHBOUR_WIDTH] for part in parts])
        near = nearest(joint, joint, NEIGHBOURS, device, rows)[1]
        guesses[JOINT_VOTES] = by_blocks(
            lambda part: np.log(beliefs[near[part]].mean(axis=1) + 0.2 / classes),
            count,
            NEIGHBOURS * classes,
        )
    return guesses


def gather(
    model: Guesses,
    surveys: dict[SpaceName, Survey],
    labels: IntArray,
    seed: int,
    device: str,
) -> tuple[list[Guesser], Table, FloatArray]:
    """Return every guesser, the table of guesses with the label in slot 0, and their weights."""
    guesses, classes = dict(model), model[MODEL].shape[1]
    for space, survey in surveys.items():
        guesses |= _by_others(survey, space, classes)
    own = dict(zip(model, usual_weights(model), strict=True))
    own |= {name: 0.25 for name in guesses if name.space == "features"}
    table, weights = _weighed(guesses, own, labels)
    if surveys:

        def believed(part: slice) -> FloatArray:
            given = (labels[part, None] == np.arange(classes)) * (1 - NOISE) + NOISE / classes
            blended = sum(w * said[part] for w, said in zip(weights, guesses.values(), strict=True))
            return softmax(blended + np.log(given)).astype(np.float32)

        beliefs = by_blocks(believed, len(labels), classes)
        guesses |= _second_thoughts(surveys, beliefs, seed, device)
        own |= {JOINT_VOTES: 0.5} if JOINT_VOTES in guesses else {}
        own |= {BELIEF_PROBE: 0.25} if list(surveys) == ["features"] else {}
        table, weights = _weighed(guesses, own, labels)
    return list(guesses), table, weights
