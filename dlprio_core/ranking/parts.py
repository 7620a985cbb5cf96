"""Ranking items whose labels have parts that may each be wrong: boxes, tags or spans."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.numerics.odds import Terms, refitted, sigmoid
from dlprio_core.ranking.baselines import random_ranker
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking, Reasons
from dlprio_core.ranking.registry import DEFAULT_METHOD, QueueSupport
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import Signal

UNSUSPECTED = 0.002
"""The chance that an item is wrong in a way that nothing points to."""
SPREADS = np.array([0.7, 0.7, 0.3])


def ranking_by(chances: FloatArray, suggested: Labels, sentence: Callable[[int], str]) -> Ranking:
    """Rank by each item's chance of an error. A row's `sentence` may hold users' text."""

    def reasons(rows: IntArray) -> Reasons:
        plain = [sentence(row).replace("{", "{{").replace("}", "}}") for row in rows.tolist()]
        return Reasons(plain, np.zeros((len(rows), 0)), np.arange(len(rows)))

    return Ranking(chances, suggested, reasons, DEFAULT_METHOD, chances=chances)


@dataclass(frozen=True)
class Suspicions:
    """Each way in which a part may be wrong: the item that it is about, and its chance."""

    items: IntArray
    chances: FloatArray
    claims: Labels
    answers: Labels
    sizes: IntArray
    """How many parts each item's claim has."""

    @cached_property
    def _order(self) -> IntArray:
        return np.argsort(-self.chances, kind="stable")

    @cached_property
    def _likeliest(self) -> IntArray:
        """Each item's likeliest suspicion, or -1."""
        best = np.full(len(self.claims), -1)
        named, firsts = np.unique(self.items[self._order], return_index=True)
        best[named] = self._order[firsts]
        return best

    def to_fix(self) -> IntArray:
        """Return each item's likeliest, and any that is more likely than not; likeliest first."""
        order = self._order
        return order[np.isin(order, self._likeliest) | (self.chances[order] >= 0.5)]

    def _pooled(self) -> FloatArray:
        """Return each item's chance of an error, from its suspicions and its number of parts.

        A model's mistakes come together, so many faint suspicions count for less than their sum,
        until verdicts show otherwise.
        """
        hazards, count = -np.log1p(-self.chances.clip(max=0.999)), len(self.claims)
        total = UNSUSPECTED + np.bincount(self.items, hazards, count)
        joint = UNSUSPECTED + np.sqrt(np.bincount(self.items, hazards**2, count))
        size = np.log1p(self.sizes) - np.log1p(self.sizes).mean()
        facts = np.column_stack([np.ones(count), np.log(total / joint), size])
        terms = Terms(np.log(np.expm1(joint)), facts, SPREADS, np.zeros(count, np.int64))
        rows = np.flatnonzero(self.answers.present & self.claims.present)
        return sigmoid(refitted(terms, rows, self.answers.differs(self.claims)[rows]))

    def ranking(self, suggested: Labels, describe: Callable[[int], str]) -> Ranking:
        """Rank the items, each with what `describe` says of its likeliest suspicion."""

        def sentence(row: int) -> str:
            one = self._likeliest[row]
            return "Nothing points to a mistake." if one < 0 else describe(one)

        return ranking_by(self._pooled(), suggested, sentence)


def claims_and_answers(evidence: Evidence, of_model: bool) -> tuple[Labels, Labels]:
    """Return the labels under review, and those that are known to be right."""
    if of_model:
        return evidence.signal(OUTPUTS).predictions, evidence.known
    return evidence.given, evidence.answers.labels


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
