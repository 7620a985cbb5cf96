"""How far to trust each guess before the first verdict."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.ranking.blending import blend
from dlprio_core.ranking.blending.blend import Trust
from dlprio_core.ranking.blending.survey import FEWEST_ITEMS
from dlprio_core.tasks.classification.guesses.sources import (
    FEATURE_PEERS,
    FEATURE_VOTES,
    INDEPENDENT_PROBE,
    INDEPENDENT_VOTES,
    MIRRORED,
    MODEL,
    SHIFTED,
    Consulted,
    Guesser,
    Guesses,
    View,
    by_peers,
    consult,
    trial_rows,
)
from dlprio_core.tasks.classification.guesses.unseen import (
    as_if_unseen,
    class_shift,
    memorised_share,
)

WEIGHT_SPREAD = 0.3
FIT_WORTH = 4000
"""Training items are not pool items, so together they count as no more than this many."""
VERDICT_WORTH = 400
"""The same, against real verdicts."""
FEATURE_VOTES_WEIGHT = 1.0
"""Beside the model's. Even if it has learnt train by heart, an item's neighbours there tell."""
SELF_TAUGHT = {INDEPENDENT_PROBE: 0.5, INDEPENDENT_VOTES: 0.2, FEATURE_PEERS: 0.3}
"""Weights for guesses that have only the model's own predictions to learn from."""
UNTRIED = {INDEPENDENT_PROBE: 0.8, INDEPENDENT_VOTES: 0.2}
"""Weights for guesses that learn from train, if the model's outputs on train are not known."""


def one_sidedness(first: IntArray, second: IntArray, classes: int) -> float:
    """Rate from 0 to 1 how unevenly two sets of predictions swap each pair of classes."""
    first, second = first[first != second], second[first != second]
    pairs = np.minimum(first, second) * classes + np.maximum(first, second)
    _, places, both = np.unique(pairs, return_inverse=True, return_counts=True)
    by_chance = np.where(both > 1, np.sqrt(2 * both / np.pi), both).sum()
    excess = np.abs(np.bincount(places, np.sign(first - second))).sum() - by_chance
    return float(np.clip(excess / max(both.sum() - by_chance, 0.5), 0, 1))


def usual_weights(guesses: Guesses) -> FloatArray:
    """Share a weight of 1 among the model and its transforms.

    A transform that the model reads as well as the original changes predictions evenly both ways.
    One that it misreads, such as a mirrored digit, does not, and counts for little or nothing.
    """
    predicted, classes = guesses[MODEL].argmax(axis=1), guesses[MODEL].shape[1]
    weights = dict.fromkeys(guesses, 0.0) | {MODEL: 0.4}
    for name in weights.keys() & {SHIFTED, MIRRORED}:
        other = guesses[name].argmax(axis=1)
        fairness = max(0, 1 - one_sidedness(predicted, other, classes) / 0.8)
        weights[name] = fairness**1.5 if (other == predicted).mean() > 0.6 else 0
    return np.array(list(weights.values())) / sum(weights.values())


def _error(guess: FloatArray, labels: IntArray, counts: FloatArray | None = None) -> float:
    return float(np.average(guess.argmax(axis=1) != labels, weights=counts))


def from_training(tried: Guesses, labels: IntArray, asked: Guesses) -> Trust:
    """Fit the blend of guesses on training items, made to look like items of the pool."""
    guessers, usual = list(asked), usual_weights(asked)
    if FEATURE_VOTES in asked:
        usual[guessers.index(FEATURE_VOTES)] = FEATURE_VOTES_WEIGHT
    independent = np.array([guesser.space == "embeddings" for guesser in guessers])
    probe = tried.get(INDEPENDENT_PROBE)
    capable = probe is not None and _error(probe, labels) < 0.4
    judge = INDEPENDENT_PROBE if capable else MODEL
    shift = class_shift(np.exp(tried[judge]), labels, np.exp(asked[judge]))
    counts = np.exp(shift)[labels]
    counts *= min(FIT_WORTH, len(labels)) / counts.sum()
    share = memorised_share(tried[MODEL], asked[MODEL], counts)
    unseen = [
        tried[name] if free else as_if_unseen(tried[name], asked[name], labels, counts, share)
        for name, free in zip(guessers, independent, strict=True)
    ]
    table = blend.Table.of(unseen, unseen[0].argmax(axis=1))
    slots, vague = table.slots(labels), np.eye(len(guessers)) / WEIGHT_SPREAD**2
    # A prediction that its own transforms do not share is suspect, so its weight may be negative.
    lowest = np.array([-0.3 if each == MODEL and SHIFTED in asked else 0 for each in guessers])
    weights, bias = blend.fit(table, slots, counts, usual, vague, shift, lowest)

    # What the model has learnt by heart says nothing about which of its own views to prefer. So
    # far as it has, keep their usual proportions, and fit only how far to trust them together.
    by_heart = min(1, 1.2 * share / (share + _error(tried[MODEL], labels, counts) + 1e-9)) ** 2
    tied = np.column_stack([usual, np.eye(len(guessers))[:, independent]]).astype(np.float32)
    together, unit = blend.Table(table.candidates, table.values @ tied), np.eye(tied.shape[1])
    few, their_bias = blend.fit(
        together, slots, counts, unit[0], unit / WEIGHT_SPREAD**2, shift, 0.05 * unit[0]
    )
    weights += by_heart * (tied @ few - weights)
    bias += by_heart * (their_bias - bias)
    counts *= min(1, VERDICT_WORTH / counts.sum()) * (1 - 0.75 * by_heart)
    return Trust(weights, vague + blend.information(table, counts, weights, bias), bias)


def with_training(
    known: View, labels: IntArray, own: View, seed: int, device: str
) -> tuple[Consulted, Trust]:
    """Return the guesses on a view of the pool, given a view of train and its labels."""
    rows = trial_rows(labels, seed)
    tried, asked = consult(known, labels, rows, own, seed, device)
    return asked, from_training(tried.guesses, labels[rows], asked.guesses)


def _untried(asked: Consulted, second: dict[Guesser, float]) -> Trust:
    weights = usual_weights(asked.guesses) + [second.get(name, 0) for name in asked.guesses]
    classes = asked.guesses[MODEL].shape[1]
    return Trust(weights, np.eye(len(weights)) / WEIGHT_SPREAD**2, np.zeros(classes))


def with_labels_only(
    known: View, labels: IntArray, own: View, seed: int, device: str
) -> tuple[Consulted, Trust]:
    """Train teaches the probe and the neighbours, but cannot show how the model compares."""
    asked = consult(known, labels, np.zeros(0, np.int64), own, seed, device)[1]
    return asked, _untried(asked, UNTRIED)


def without_training(own: View, seed: int, device: str) -> tuple[Consulted, Trust]:
    """Guess with no labels at all: the model's predictions teach the probe and the neighbours.

    Out of fold, they disagree with the model where it treats an item unlike similar ones.
    """
    predicted = own.logits[MODEL].argmax(axis=1)
    rows, guesses = np.arange(len(predicted)), own.own_guesses()
    if "embeddings" in own.spaces and len(rows) >= FEWEST_ITEMS:
        view = View(own.logits, {"embeddings": own.spaces["embeddings"]})
        guesses = consult(view, predicted, rows, None, seed, device)[0].guesses
    if "features" in own.spaces and len(rows) >= FEWEST_ITEMS:
        guesses[FEATURE_PEERS] = by_peers(own.logits[MODEL], own.spaces["features"], device)
    asked = Consulted(guesses, {})
    return asked, _untried(asked, SELF_TAUGHT)
