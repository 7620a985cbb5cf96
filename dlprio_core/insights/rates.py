"""How often a queue's claim is wrong in any set of items, reviewed or not."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from dlprio_core.core.answers import Answers
from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.ranking.contract import Ranking
from dlprio_core.review.audits.estimates import Estimates
from dlprio_core.review.audits.estimator import Interval
from dlprio_core.review.queues.ranked import ReviewQueue

OFFSETS, OFFSET_SCALE = np.linspace(-4, 4, 41), 0.5
"""How far off the ranker's log-odds may be for a whole set, by a t distribution of this scale."""
BLIND, BLIND_CHANCE = np.linspace(-0.975, 0.975, 40), 0.16
"""The share of a set on which it may be wholly wrong, one way or the other; and how often it is."""
LOG_ODDS = np.linspace(-7, 7, 57)
DRAWS = 2000


@cache
def _hypotheses() -> tuple[FloatArray, FloatArray]:
    """Return the true chance at each of LOG_ODDS by each hypothesis; and its log prior."""
    shifted = 1 / (1 + np.exp(-OFFSETS[:, None] - LOG_ODDS))
    blind = np.r_[0, BLIND][:, None, None]
    chances = (1 - np.abs(blind)) * shifted + np.maximum(blind, 0)
    by_blind = np.r_[1 - BLIND_CHANCE, np.full(len(BLIND), BLIND_CHANCE / len(BLIND))]
    prior = np.log(by_blind)[:, None] - 2 * np.log1p((OFFSETS / OFFSET_SCALE) ** 2 / 3)
    return chances.reshape(-1, len(LOG_ODDS)), prior.ravel()


def rate(chances: FloatArray, known: BoolArray, finds: BoolArray, audited: BoolArray) -> Interval:
    """Estimate the share of finds in a set: `known` items as they are, others by their chances.

    Only the set's `audited` items say how good those chances are. The top of a queue could not.
    """
    count, sure = len(chances), int(finds.sum())
    if known.all():
        return Interval(*[sure / max(count, 1)] * 3)
    safe = chances.clip(1e-6, 1 - 1e-6)
    bins = np.digitize(np.log(safe / (1 - safe)), (LOG_ODDS[1:] + LOG_ODDS[:-1]) / 2)
    parts = audited & finds, audited & known & ~finds, ~known
    hits, misses, rest = (np.bincount(bins[part], minlength=len(LOG_ODDS)) for part in parts)
    hypotheses, prior = _hypotheses()
    belief = prior + np.log(hypotheses) @ hits + np.log1p(-hypotheses) @ misses
    belief = np.exp(belief - belief.max())
    generator = np.random.default_rng(0)
    drawn = hypotheses[generator.choice(len(belief), DRAWS, p=belief / belief.sum())]
    shares = (sure + generator.binomial(rest, drawn).sum(axis=1)) / count
    return Interval(*np.quantile(shares, (0.5, 0.025, 0.975)).tolist())


@dataclass(frozen=True)
class Rates:
    """What is known and expected of each item of a queue's split."""

    queue: ReviewQueue
    counted: BoolArray
    """The items to which a rate applies. In the pool, unusable and ambiguous ones do not count."""
    claims: Labels
    answers: Answers
    finds: BoolArray
    chances: FloatArray
    suggested: Labels
    memory: dict[str, Any] = field(default_factory=dict)
    """What has been derived from these rates."""

    @classmethod
    def of(cls, queue: ReviewQueue) -> "Rates":
        fit = queue.fit()
        return queue.kept("rates", lambda: cls._of(queue, fit.ranking), fit.evidence_key)

    @classmethod
    def _of(cls, queue: ReviewQueue, ranking: Ranking) -> "Rates":
        answers, claims = queue.known(), queue.claims()
        counted = queue.outputs().sound & claims.present
        if not queue.kind.dropped_are_finds:
            counted &= ~answers.dropped
        finds, suggested = queue.finds(answers) & counted, ranking.suggested or claims
        return cls(queue, counted, claims, answers, finds, queue.chances(ranking), suggested)

    @cached_property
    def known(self) -> BoolArray:
        return ~self.answers.missing

    @cached_property
    def expected(self) -> FloatArray:
        return np.where(self.known, self.finds, self.chances) * self.counted

    @cached_property
    def waiting(self) -> BoolArray:
        return self.queue.waiting()

    @cached_property
    def audited(self) -> BoolArray:
        return np.isin(np.arange(len(self.answers)), Estimates(self.queue).audit_rows)

    def rate(self, rows: IntArray) -> Interval:
        return rate(self.chances[rows], self.known[rows], self.finds[rows], self.audited[rows])

    def telling_first(self, rows: IntArray) -> IntArray:
        """Order rows with the confirmed finds first, and then the likeliest."""
        return rows[np.argsort(-(self.expected + self.finds)[rows], kind="stable")]

    def examples(self, rows: IntArray, count: int) -> list[int]:
        """Spread over the more telling half, so that they show what is typical of the set."""
        telling = self.telling_first(rows)[: max(count, len(rows) // 2)]
        return list(map(int, telling[:: max(1, len(telling) // count)][:count]))

    def captions(self, rows: Sequence[int]) -> list[dict[str, str]]:
        """Return each item's claim and what is known of it. A wrong claim is marked ✗."""
        chosen, claimant, captions = np.array(rows, np.int64), self.queue.kind.claimant, []
        claims, answers = self.claims.take(chosen).texts(), self.answers.take(chosen).words()
        for row, claim, answer in zip(rows, claims, answers, strict=True):
            lines = {f"✗ {claimant}" if self.finds[row] else claimant: claim or "none"}
            lines |= {"really": answer} if answer else {"risk": f"{self.chances[row]:.0%}"}
            captions.append(lines)
        return captions

    def group(self, title: str, rows: IntArray) -> "Group":
        rows = rows[self.counted[rows]]
        known, found = int(self.known[rows].sum()), int(self.finds[rows].sum())
        return Group(title, rows, self.rate(rows), known, found, *self._main_confusion(rows))

    def _main_confusion(self, rows: IntArray) -> tuple[tuple[str, str] | None, float]:
        classes, weights = self.queue.dataset.classes, self.expected[rows]
        claims = self.claims.class_indices[rows]
        if not weights.sum() or (claims < 0).any():
            return None, 0.0
        answered, suggested = self.answers.labels.class_indices, self.suggested.class_indices
        true = np.where(self.known[rows], answered[rows], suggested[rows])
        true, names = np.where(true < 0, len(classes), true), [*classes, "no class"]
        pairs, inverse = np.unique(true * len(names) + claims, return_inverse=True)
        totals = np.bincount(inverse, weights)
        really, claimed = divmod(int(pairs[totals.argmax()]), len(names))
        return (names[really], names[claimed]), float(totals.max() / totals.sum())


@dataclass(frozen=True)
class Group:
    """A region, a slice or a selection."""

    title: str
    rows: IntArray
    rate: Interval
    known: int
    found: int
    confusion: tuple[str, str] | None
    """The commonest pair of true and claimed class among its finds, confirmed or expected."""
    confusion_share: float
    about: str = ""
    """What its items have in common, in a few words."""

    def confusion_words(self, kind: QueueKind) -> str:
        if self.confusion is None:
            return ""
        really, claimed = self.confusion
        return f"{really} {kind.wrongly} {claimed} ({self.confusion_share:.0%})"

    def confusion_sentence(self, kind: QueueKind) -> str:
        lead = "Mainly" if self.confusion_share > 0.5 else "The commonest mistake is"
        return f"{lead} {self.confusion_words(kind)}." if self.confusion else ""
