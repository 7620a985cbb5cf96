"""A model's accuracy on the pool, from the items that are known and the audits of the others."""

from collections.abc import Callable
from functools import cache

from dlprio_core.core.arrays import BoolArray
from dlprio_core.review.audits import exposure
from dlprio_core.review.audits.estimates import Estimates
from dlprio_core.review.audits.estimator import TWO_SIDED, Confidence, Interval
from dlprio_core.review.audits.versions import Version
from dlprio_core.review.queues.ranked import ReviewQueue

MOST_STEPS = 8
Unknown = Callable[[float], Interval | None]
"""Bounds the failures among the unknown items, with each dropped one counted as this much."""


class Accuracy:
    """Estimates how often the model, or another version, is right on pool items with a class.

    Items with a copy in train are left out. Reviewed items that it may have learnt, such copies
    among them, can lower the figure but never raise it: a ranker chose them for being hard.
    Outputs that are not numbers are wrong.
    """

    def __init__(self, estimates: Estimates) -> None:
        queue, version = estimates.queue, estimates.version
        self.estimates = estimates
        self.copies = exposure.copied_from_train(queue.signals, queue.store)
        own = estimates.own
        self._is_own = version is None or (own is not None and version.key == own.key)
        predicted = queue.claims() if version is None or self._is_own else version.predicted
        known, sound, pool = queue.known(), queue.outputs().sound, estimates.verdicts.split
        self._complete = bool(predicted.present[sound].all())
        # No queue serves an item on which the project's model gives NaN, whatever another gives.
        judged = sound | self._is_own
        self._counted = judged & ~(self.copies & estimates.answers.open)
        self._dropped = known.dropped & self._counted
        self._failed = (known.labels.differs(predicted) | ~sound) & self._counted & ~self._dropped
        self._unknown = estimates.unknown & self._counted
        self.unknown = int(self._unknown.sum())
        self._nan_rows = pool.nan_outputs if self._is_own else 0
        self.unread = len(pool.set_aside) - self._nan_rows + int((~judged & ~self.copies).sum())
        """Items that were set aside, and not for this model's outputs. Each may be either."""

    @classmethod
    def of(cls, queue: ReviewQueue, version: Version | None = None) -> "Accuracy":
        return cls(Estimates(queue, version))

    def interval(self, confidence: Confidence = TWO_SIDED) -> Interval | None:
        """Estimate it; None if nothing is known."""
        estimates = self.estimates
        drops = bool(self._dropped[[row for row in estimates.audit_rows if row >= 0]].any())

        @cache
        def unknown(weight: float) -> Interval | None:
            outcomes = self._failed + weight * self._dropped
            own = self._is_own and not weight
            return estimates.unknown_sum(outcomes, self._unknown, confidence, own)

        if not self._complete or unknown(0) is None:
            return None
        return self._least_favourable(lambda weight: unknown(round(weight, 4) if drops else 0))

    def limits(self) -> Interval | None:
        """Bound it without the audits, whatever the unknown items may be."""
        everything = Interval(self.unknown / 2, 0, self.unknown)
        return self._least_favourable(lambda _: everything) if self._complete else None

    def _least_favourable(self, unknown: Unknown) -> Interval | None:
        counted = self._counted
        learnable = counted & (self.estimates.learnable | self.copies)
        fair = self._among(counted & (~learnable | self._unknown), unknown)
        whole = self._among(counted, unknown) if learnable.any() else fair
        if fair is None or whole is None:
            return None
        sides = ("value", "low", "high")
        return Interval(*(min(getattr(fair, side), getattr(whole, side)) for side in sides))

    def _among(self, items: BoolArray, unknown: Unknown) -> Interval | None:
        failures = int((self._failed & items).sum()) + self._nan_rows
        usable = int((items & ~self._dropped).sum()) + self._nan_rows
        if not usable:
            return None

        def rest(side: str, weight: float) -> float:
            return float(getattr(unknown(weight), side))

        unseen_drops = min(max(0.0, rest("value", 1) - rest("value", 0)), usable - 1)

        def rate(side: str, more_items: int, more_failures: int) -> float:
            """Solve for the failure rate that stays the same if dropped items fail at that rate."""
            found = 0.0
            for _ in range(MOST_STEPS):
                total = failures + more_failures + rest(side, found) - found * unseen_drops
                before = found
                found = min(1.0, max(0.0, total / (usable + more_items - unseen_drops)))
                if abs(found - before) < 1e-3:
                    break
            return found

        low, high = 1 - rate("high", self.unread, self.unread), 1 - rate("low", self.unread, 0)
        return Interval(min(max(1 - rate("value", 0, 0), low), high), low, high)
