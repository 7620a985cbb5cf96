"""Ranking items whose labels have parts that may each be wrong: boxes, tags or spans."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.numerics.odds import Terms, refitted, sigmoid
from dlprio_core.ranking.baselines import random_ranker
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking, Reasons
from dlprio_core.ranking.registry import DEFAULT_METHOD, QueueSupport
from dlprio_core.signals.store import Signal

UNSUSPECTED = 0.002
"""The chance that an item is wrong in a way that nothing points to."""
SPREADS = np.array([0.7, 0.7, 0.3])


def pooled(
    items: IntArray, chances: FloatArray, sizes: IntArray, claims: Labels, answers: Labels
) -> FloatArray:
    """Return each item's chance of an error, from those of its suspicions and its number of parts.

    A model's mistakes come together, so many faint suspicions count for less than their sum, until
    verdicts show otherwise.
    """
    hazards, count = -np.log1p(-chances.clip(max=0.999)), len(claims)
    total = UNSUSPECTED + np.bincount(items, hazards, count)
    joint = UNSUSPECTED + np.sqrt(np.bincount(items, hazards**2, count))
    size = np.log1p(sizes) - np.log1p(sizes).mean()
    facts = np.column_stack([np.ones(count), np.log(total / joint), size])
    terms = Terms(np.log(np.expm1(joint)), facts, SPREADS, np.zeros(count, np.int64))
    rows = np.flatnonzero(answers.present & claims.present)
    return sigmoid(refitted(terms, rows, answers.differs(claims)[rows]))


def likeliest(items: IntArray, chances: FloatArray, count: int) -> IntArray:
    """Return each item's likeliest suspicion, or -1."""
    order, best = np.argsort(-chances, kind="stable"), np.full(count, -1)
    named, firsts = np.unique(items[order], return_index=True)
    best[named] = order[firsts]
    return best


def told(sentence: Callable[[int], str]) -> Callable[[IntArray], Reasons]:
    """Make reasons of a sentence for each row, which may hold users' text."""

    def reasons(rows: IntArray) -> Reasons:
        plain = [sentence(row).replace("{", "{{").replace("}", "}}") for row in rows.tolist()]
        return Reasons(plain, np.zeros((len(rows), 0)), np.arange(len(rows)))

    return reasons


def support(
    kind: QueueKind,
    rank: Callable[[Evidence], Ranking],
    summary: str,
    requires: tuple[Signal[Any], ...],
    optional: tuple[Signal[Any], ...] = (),
) -> QueueSupport:
    """Serve a queue by one learning ranker, whose suggestions also go with a random order."""

    def explain(evidence: Evidence, scores: FloatArray, method: str) -> Ranking:
        return replace(rank(evidence), scores=scores, method=method, chances=None)

    own = Ranker(DEFAULT_METHOD, "Combined", summary, kind, rank, requires, optional, learns=True)
    return QueueSupport(explain, [own, replace(random_ranker(kind), requires=requires)], own)
