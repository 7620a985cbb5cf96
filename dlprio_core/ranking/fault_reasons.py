"""Saying what `fused` suspects of a labelled item, and why."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dlprio_core.core.answers import Said
from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.ranking.contract import Evidence, Reasons
from dlprio_core.ranking.label_checks import LabelChecks

FOREIGN = "Foreign or unusable input? "
FAINT = 0.02
"""Below this chance, nothing speaks for a foreign input, and a reason gives the plain facts.

It must not say that the item is probably sound, which would give an audit item away.
"""


LabelFacts = tuple[dict[str, BoolArray], list[FloatArray]]
"""Templates about some items' labels, with where each holds; and their numbers, from {3} on."""


@dataclass(frozen=True)
class Suspicion:
    foreign: FloatArray
    """The chance of a foreign input, where that is doubted more than the label; else 0."""
    scout: BoolArray


def _oddness(checks: LabelChecks) -> tuple[FloatArray, IntArray]:
    """Return the share of items that are less remote than each, and the size of its cluster."""
    remoteness = checks.remoteness.max(axis=1, initial=-np.inf)
    _, place, counts = np.unique(remoteness, return_inverse=True, return_counts=True)
    clusters = checks.clusters + 1
    return (np.cumsum(counts) - counts)[place] / len(place), np.bincount(clusters)[clusters]


def fault_reasons(
    evidence: Evidence,
    checks: LabelChecks,
    suspicion: Suspicion,
    label_facts: Callable[[IntArray], LabelFacts],
    rows: IntArray,
) -> Reasons:
    """Give each of these items the first fact that holds: about its input, or else its label."""
    of_label, numbers = label_facts(rows)
    is_unusable = evidence.answers.said == Said.UNUSABLE
    odd = suspicion.foreign[rows] >= FAINT
    # Most data sets hold no foreign input at all, so only a verdict can make one likely.
    foreign = (suspicion.foreign[rows] > 0.5) & is_unusable.any()
    unusable = is_unusable[checks.peers[rows]].sum(axis=1)
    closer, company = (values[rows] for values in evidence.once("odd", lambda: _oddness(checks)))
    remote = "It lies further from the other items than {1:.0%} of them do."
    facts = {
        "A spot check: it stands for {2:.0f} similar items with its label that lie apart from the "
        "rest.": suspicion.scout[rows],
        FOREIGN + "{0:.0f} of its nearest items were found unusable.": foreign & (unusable > 0),
        FOREIGN + remote: foreign & (closer > 0.8),
        FOREIGN + "It shares traits with items found unusable.": foreign,
        remote: odd & (closer > 0.8),
        **of_label,
    }
    columns = [unusable, np.floor(100 * closer) / 100, company, *numbers]
    choice = np.select(list(facts.values()), list(range(len(facts))), len(facts) - 1)
    return Reasons(list(facts), np.column_stack(columns), choice)
