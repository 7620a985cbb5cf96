"""Saying what `fused` suspects of a labelled item, and why."""

from dataclasses import dataclass

import numpy as np

from dlprio_core.core.arrays import Arrays, BoolArray, FloatArray, IntArray
from dlprio_core.ranking.contract import UNUSABLE_CODE, Evidence, Reasons

FOREIGN = "Foreign or unusable input? "
FAINT = 0.02
"""Below this chance, nothing speaks for a foreign input, and a reason gives the plain facts.

It must not say that the item is probably sound, which would give an audit item away.
"""


@dataclass(frozen=True)
class Suspicion:
    foreign: BoolArray
    """The input is doubted more than the label."""
    scout: BoolArray
    chance: FloatArray


def _oddness(doubts: Arrays) -> tuple[FloatArray, IntArray]:
    """The share of items that are less remote than each, and the size of its cluster."""
    remoteness = doubts["remoteness"].max(axis=1, initial=-np.inf)
    _, place, counts = np.unique(remoteness, return_inverse=True, return_counts=True)
    clusters = doubts["clusters"] + 1
    return (np.cumsum(counts) - counts)[place] / len(place), np.bincount(clusters)[clusters]


def _reasons(
    evidence: Evidence,
    suspicion: Suspicion,
    of_label: dict[str, BoolArray],
    numbers: list[FloatArray],
    rows: IntArray,
) -> Reasons:
    """The first fact that holds. Numbers 0 to 2 are this function's, and `numbers` follow."""
    doubts = evidence.signals["doubts"]
    foreign = suspicion.foreign[rows] & (suspicion.chance[rows] >= FAINT)
    unusable = (evidence.answers == UNUSABLE_CODE)[doubts["peers"][rows]].sum(axis=1)
    closer, company = (values[rows] for values in evidence.once("odd", lambda: _oddness(doubts)))
    facts = {
        FOREIGN + "It stands for {2:.0f} similar items with its label that lie apart from the "
        "rest.": suspicion.scout[rows],
        FOREIGN + "{0:.0f} of its nearest items were found unusable.": foreign & (unusable > 0),
        FOREIGN + "It lies further from the other items than {1:.0%} of them do.": (
            foreign & (closer > 0.8)
        ),
        FOREIGN + "It shares traits with items found unusable.": (
            foreign & (evidence.answers == UNUSABLE_CODE).any()
        ),
        **of_label,
    }
    columns = [unusable, np.floor(100 * closer) / 100, company, *numbers]
    choice = np.select(list(facts.values()), list(range(len(facts))), len(facts) - 1)
    return Reasons(list(facts), np.column_stack(columns), choice)


def class_reasons(
    evidence: Evidence,
    suspicion: Suspicion,
    suggestions: IntArray,
    conflicting: BoolArray,
    rows: IntArray,
) -> Reasons:
    near, labels = evidence.signals["doubts"]["neighbour_classes"][rows], evidence.labels[rows]
    suggested = suggestions[rows]
    votes, own = ((near == classes[:, None]).sum(axis=1) for classes in (suggested, labels))
    wrong, plain = "Wrong label? ", "The model gives {3:.0%} to {label} and {4:.0%} to {suggested}."
    facts = {
        f"{wrong}A near-copy of it has another label. {plain}": conflicting[rows],
        f"{wrong}{{5:.0f}} of its {near.shape[1]} nearest items are labelled {{suggested}}. "
        + plain: (votes > own) & (4 * votes >= near.shape[1]),
        wrong + plain: np.ones(len(labels), bool),
    }
    model = evidence.shares(rows, labels, suggested)
    return _reasons(evidence, suspicion, facts, [*model, votes], rows)


def value_reasons(
    evidence: Evidence, suspicion: Suspicion, gaps: FloatArray, rows: IntArray
) -> Reasons:
    plain = "Wrong values? They lie {3:.1f} times as far as is usual from what was predicted."
    facts = {plain: np.ones(len(rows), bool)}
    return _reasons(evidence, suspicion, facts, [gaps[rows]], rows)
