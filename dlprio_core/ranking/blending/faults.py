"""The chances that a label is wrong, and that an input is foreign, given the verdicts so far."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, pick, places_of_rows
from dlprio_core.ranking.blending import blend
from dlprio_core.ranking.blending.blend import Table
from dlprio_core.ranking.blending.clues import Clue, laid_out, prior_of, weighed
from dlprio_core.ranking.blending.refit import (
    marked_peers,
    peer_surprise,
    regional_surprise,
    surprises,
    thinned,
)

NOISE = 0.05
"""The share of labels that are taken to be wrong before any verdict."""
SLIPS = 0.02
"""The share of verdicts that are taken to be wrong, until they show otherwise."""
PAIR_SPREAD = 1.0
BEYOND_CHANCE = 3.0
"""In standard deviations."""


def _fit(
    groups: IntArray, count: int, classes: int, clues: list[Clue], rows: IntArray, slots: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Fit a weight for each clue, and a bias for each of `count` groups.

    `rows` are known to be in `slots`, and `groups` is (rows, slots). How often such answers are
    slips is estimated as well, so that a careless annotator is believed less.
    """
    (start, spreads), width = prior_of(clues), groups.shape[1]
    kept, counts = thinned(slots, classes)
    groups, rows, slots = groups[kept], rows[kept], slots[kept]
    seen, inverse = np.unique(groups, return_inverse=True)
    reviewed = Table(inverse.reshape(groups.shape), laid_out(clues, rows, width))
    weights, bias, rate = start, np.zeros(count, np.float32), SLIPS
    share = np.where(slots == 0, 1, 1 / (width - 1)) / 2
    for _ in range(2 if len(rows) else 0):
        prior = start, np.diag(spreads**-2.0), np.zeros(len(seen))
        slips = rate / (1 - rate) * share
        weights, bias[seen] = blend.fit(reviewed, slots, counts, *prior, None, PAIR_SPREAD, slips)
        hits = np.exp(pick(reviewed.log_probs(weights, bias[seen]), slots))
        rate = float(np.clip(np.average(slips / (slips + hits), weights=counts), 0.002, 0.4))
    return weights, bias


def one_way_confusions(candidates: IntArray, log_probs: FloatArray, classes: int) -> FloatArray:
    """Return how much likelier than usual each slot's class is to get the label: log-odds.

    Two classes that merely look alike are taken for each other about as often. A surplus one way
    is the labellers' own mistake, which a model learns, and so doubts too little.
    """
    labels, guessed = candidates[:, 0].astype(np.int64), pick(candidates, log_probs.argmax(axis=1))
    counts = pd.Series(labels * classes + guessed).value_counts()
    label, true = np.divmod(counts.index.to_numpy(), classes)
    there, back = counts.to_numpy(), counts.reindex(true * classes + label, fill_value=0).to_numpy()
    surplus = (there - back - BEYOND_CHANCE * np.sqrt(there + back)).clip(min=0)
    share = surplus / np.bincount(guessed, minlength=classes)[true]
    odds = pd.Series(np.log1p(share * (classes - 1) / NOISE), counts.index)[surplus > 0]
    place = odds.index.get_indexer((labels[:, None] * classes + candidates).ravel())
    return np.r_[odds, 0].astype(np.float32)[place].reshape(candidates.shape)


def true_classes(
    table: Table,
    weights: FloatArray,
    known: IntArray,
    peers: IntArray,
    vectors: FloatArray,
    flags: list[Clue],
    classes: int,
) -> FloatArray:
    """Return log-probabilities, (items, slots). Slot 0 is the label, on which `flags` bear.

    Each (label, true class) pair has a bias, which learns the mistakes that the labellers make.
    """
    # Labels that nobody has reviewed share a row of zeros, or there would be classes squared.
    reviewed_labels = np.unique(table.candidates[known >= 0, 0])
    starts = (1 + places_of_rows(reviewed_labels, classes)) * classes
    pair_count = (1 + len(reviewed_labels)) * classes

    def pairs(some: IntArray | slice) -> IntArray:
        return starts[table.candidates[some, :1]] + table.candidates[some]

    credit = np.log((1 - NOISE) / NOISE * (classes - 1))
    clues = [Clue(table.values, weights, slot=None), Clue(np.ones(len(known), bool), credit, 2.0)]
    clues, rows = [*clues, *flags], np.flatnonzero(known >= 0)
    slots = table.rows(rows).slots(known[rows])
    fitted, bias = _fit(pairs(rows), pair_count, classes, clues, rows, slots)
    if len(rows) and peers.shape[1]:
        reviewed = [replace(clue, values=clue.values[rows]) for clue in clues]
        probs = np.exp(weighed(reviewed, fitted, lambda part: bias.take(pairs(rows[part]))))
        surprise = surprises(table, probs, known, classes)
        by_class, by_label = peer_surprise(table, surprise, peers, known)
        regional = regional_surprise(table, surprise, vectors, known)
        clues += [Clue(by_class, 0.5, 1.5, None), Clue(regional, 0.5, 1.5, None)]
        clues.append(Clue(by_label, 0.5, 1.5))
        fitted, bias = _fit(pairs(rows), pair_count, classes, clues, rows, slots)
    return weighed(clues, fitted, lambda part: bias.take(pairs(part)))


def chance(
    clues: list[Clue], labels: IntArray, peers: IntArray, reviewed: BoolArray, found: BoolArray
) -> FloatArray:
    """Predict `found` by a logistic model, with a bias per label and the peers as a clue."""
    share, rows = np.zeros(len(labels), np.float32), np.flatnonzero(reviewed)
    if (found & reviewed).any():
        items, others = marked_peers(peers, reviewed)
        share += np.bincount(items, found[others] / (np.bincount(items)[items] + 2), len(labels))

    def groups(some: IntArray | slice) -> IntArray:
        return (1 + np.maximum(labels[some], 0))[:, None] * np.array([0, 1])

    clues = [replace(clue, slot=1) for clue in (*clues, Clue(share, 4.0, 2.0))]
    slots = found[rows].astype(np.int64)
    classes = 1 + max(0, labels.max())
    weights, bias = _fit(groups(rows), 1 + classes, classes, clues, rows, slots)
    return np.exp(weighed(clues, weights, lambda part: bias.take(groups(part)))[:, 1], dtype=float)
