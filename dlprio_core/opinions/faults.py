"""The chances that a label is wrong, and that an input is foreign, given the verdicts so far."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.arrays import BoolArray, FloatArray, IntArray, pick
from dlprio_core.opinions import pool
from dlprio_core.opinions.labels import NOISE
from dlprio_core.opinions.pool import Table
from dlprio_core.opinions.refit import peer_surprise, regional_surprise

SLIPS = 0.02
"""The share of verdicts that are taken to be wrong, until they show otherwise."""
PAIR_SPREAD = 1.0


@dataclass(frozen=True)
class Clue:
    """Values per item, or per item and slot; and the prior of their weight."""

    values: NDArray[Any]
    mean: float = 0.0
    spread: float = 0.3


def _refit(groups: IntArray, clues: list[Clue], rows: IntArray, slots: IntArray) -> FloatArray:
    """Probabilities (items, slots), with a weight per clue and a bias per group.

    `rows` are known to be in `slots`. How often such answers are slips is estimated as well, so
    that a careless annotator is believed less.
    """
    values = np.stack([clue.values for clue in clues], axis=2, dtype=np.float32)
    start = np.array([clue.mean for clue in clues])
    seen, inverse = np.unique(groups[rows], return_inverse=True)
    bias: FloatArray = np.zeros(len(seen))
    weights, rate = start, SLIPS
    reviewed = Table(inverse.reshape(groups[rows].shape), values[rows])
    precision = np.diag([clue.spread**-2.0 for clue in clues])
    share = np.where(slots == 0, 1, 1 / (groups.shape[1] - 1)) / 2
    for _ in range(2 if len(rows) else 0):
        prior = start, precision, np.zeros(len(seen))
        slips = rate / (1 - rate) * share
        weights, bias = pool.fit(
            reviewed, slots, np.ones(len(rows)), *prior, None, PAIR_SPREAD, slips
        )
        hit = pick(np.exp(reviewed.log_probs(weights, bias)), slots)
        rate = float(np.clip((slips / (slips + hit)).mean(), 0.002, 0.4))
    known = np.append(seen, -1)
    places = np.searchsorted(seen, groups)
    places = np.where(known[places] == groups, places, len(seen))
    everything = Table(places, values)
    return np.exp(everything.log_probs(weights, np.append(bias, 0.0)))


def true_classes(
    table: Table,
    weights: FloatArray,
    known: IntArray,
    peers: IntArray,
    vectors: FloatArray,
    flags: list[Clue],
    classes: int,
) -> FloatArray:
    """Probabilities (items, slots), where slot 0 is the given label. `flags` bear on that slot.

    Each (label, true class) pair has a bias, which learns the mistakes that the labellers make.
    """
    is_label = np.arange(table.candidates.shape[1]) == 0
    credit = np.log((1 - NOISE) / NOISE * (classes - 1))
    clues = [Clue(table.values[:, :, k], weight) for k, weight in enumerate(weights)]
    flags = [Clue(np.ones(len(known)), credit, 2.0), *flags]
    clues += [Clue(flag.values[:, None] * is_label, flag.mean, flag.spread) for flag in flags]
    pairs = table.candidates[:, :1] * classes + table.candidates
    rows = np.flatnonzero(known >= 0)
    slots = table.rows(rows).slots(known[rows])
    probs = _refit(pairs, clues, rows, slots)
    if len(rows) and peers.shape[1]:
        by_class, by_label = peer_surprise(table, probs, peers, known)
        regional = regional_surprise(table, probs, vectors, known, classes)
        clues += [Clue(by_class, 0.5, 1.5), Clue(regional, 0.5, 1.5)]
        clues.append(Clue(by_label[:, None] * is_label, 0.5, 1.5))
        probs = _refit(pairs, clues, rows, slots)
    return probs


def chance(
    clues: list[Clue], labels: IntArray, peers: IntArray, reviewed: BoolArray, found: BoolArray
) -> FloatArray:
    """A logistic model of `found` (items,), with a bias per label and the peers as a clue."""
    share = (found & reviewed)[peers].sum(axis=1) / (reviewed[peers].sum(axis=1) + 2)
    paired = [
        Clue(np.column_stack([np.zeros(len(labels)), clue.values]), clue.mean, clue.spread)
        for clue in (*clues, Clue(share, 4.0, 2.0))
    ]
    groups = np.column_stack([np.zeros_like(labels), 1 + np.maximum(labels, 0)])
    rows = np.flatnonzero(reviewed)
    return _refit(groups, paired, rows, found[rows].astype(np.int64))[:, 1]
