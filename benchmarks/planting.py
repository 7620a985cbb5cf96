"""The four kinds of fault of DFauLo's section 4.1."""

from dataclasses import dataclass

import numpy as np

from dlprio_core.core.answers import Said
from dlprio_core.core.arrays import IntArray

KINDS = ("random-label", "specific-label", "random-data", "specific-data")
SHARE = 0.05


@dataclass(frozen=True)
class Planted:
    labels: IntArray
    answers: IntArray
    """The truth: a class's index, or a negative `Said`."""
    foreign: IntArray
    """The rows whose inputs are to be replaced."""


def plant(truth: IntArray, kind: str, pair: tuple[int, int], seed: int) -> Planted:
    """Specific label noise swaps labels within `pair`; specific data noise enters its first."""
    generator, classes = np.random.default_rng([seed, KINDS.index(kind)]), truth.max() + 1
    touched = {"specific-label": pair, "specific-data": pair[:1]}.get(kind, range(classes))
    members = [generator.permutation(np.flatnonzero(truth == label)) for label in touched]
    rows = np.sort(np.concatenate([some[: round(SHARE * len(some))] for some in members]))
    labels, answers = truth.copy(), truth.copy()
    if kind == "random-label":
        labels[rows] = (truth[rows] + generator.integers(1, classes, len(rows))) % classes
    elif kind == "specific-label":
        labels[rows] = sum(pair) - truth[rows]
    else:
        answers[rows] = Said.UNUSABLE
    return Planted(labels, answers, rows if kind.endswith("data") else rows[:0])
