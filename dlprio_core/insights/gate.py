"""Whether the audits show that a model reaches an accuracy. docs/estimates.md has the rules."""

from dataclasses import dataclass
from math import ceil, sqrt
from typing import Literal

from dlprio_core.insights.advice import ADDED
from dlprio_core.insights.wording import number
from dlprio_core.review.audits.accuracy import Accuracy
from dlprio_core.review.audits.estimator import ONE_SIDED, Interval

FEWEST_AUDITS, WIDEST = 20, 0.5
Z = 1.645
SMALLEST_GAP, LARGEST_GAP = 0.02, 0.05
"""More audits are planned for a model that is this far from the threshold."""


@dataclass(frozen=True)
class Gate:
    outcome: Literal["passed", "below", "not known"]
    message: str
    more_audits: int = 0


def audits_needed(least: float, value: float | None, audited: int, unknown: int) -> int:
    """Count the further audits that would settle the question 95 times in 100."""
    gap = LARGEST_GAP if value is None else min(max(abs(value - least), SMALLEST_GAP), LARGEST_GAP)
    gap = max(min(gap, 0.8 * (1 - least)), 1e-6)
    spreads = (sqrt(max(0.0, share * (1 - share))) for share in (least, least + gap))
    alone = max(FEWEST_AUDITS, (Z * sum(spreads) / gap) ** 2 + 2 / gap) if least < 1 else 1e12
    in_all = alone / (1 + alone / max(1, unknown + audited))
    return min(unknown, 10 * ceil(max(in_all - audited, audited / 2, FEWEST_AUDITS) / 10))


def _words(interval: Interval) -> str:
    if interval.low == interval.high:
        return f"the accuracy is {interval.value:.2%}"
    return f"the accuracy is {interval.value:.2%} ({interval.low:.2%} to {interval.high:.2%})"


def _not_known(accuracy: Accuracy, least: float, estimate: Interval | None) -> Gate:
    estimates = accuracy.estimates
    waiting = int((estimates.queue.waiting() & ~accuracy.copies).sum())
    audited = 0 if estimates.added > ADDED * waiting else estimates.audited
    more = audits_needed(least, estimate.value if estimate else None, audited, waiting)
    so_far = f" So far {_words(estimate)}." if estimate else ""
    if more:
        way_on = 'With review.mode = "measure", a whole batch is audit items.'
        return Gate("not known", f"not known: about {more:,} more audits.{so_far} {way_on}", more)
    causes = {
        "are unsure or disputed; see the Team page": accuracy.unknown,
        "could not be read": accuracy.unread,
        "have a copy in train": int(accuracy.copies.sum()),
        "have verdicts that the model may have learnt": int(estimates.learnable.sum()),
    }
    why = [f"{number(count, 'items')} {cause}" for cause, count in causes.items() if count]
    reasons = "; ".join(why or ["no item has a class"])
    return Gate("not known", f"not known, and no item is left to audit: {reasons}.{so_far}")


def judge(accuracy: Accuracy, least: float, strict: bool = False) -> Gate:
    """Pass only what is shown. If `strict`, the low end of the 95% interval must reach it too."""
    estimate, limits = accuracy.interval(), accuracy.limits()
    bounds = limits
    if estimate and accuracy.estimates.audited >= FEWEST_AUDITS:
        bounds = accuracy.interval(ONE_SIDED)
    if bounds is None or limits is None:
        return _not_known(accuracy, least, estimate)
    low = bounds.low
    if strict and estimate:
        narrow = estimate.high - estimate.low <= WIDEST
        low = min(low, estimate.low) if narrow else limits.low
    if max(low, limits.low) >= least - 1e-12:
        found = _words(estimate) if estimate else f"the accuracy is at least {limits.low:.2%}"
        shown = (
            f" Its one-sided 95% bound is {low:.2%}." if estimate and estimate.low < least else ""
        )
        return Gate("passed", f"Passed: {found}, and must be at least {least:.2%}.{shown}")
    if bounds.high < least:
        found = _words(estimate) if estimate else f"the accuracy is at most {bounds.high:.2%}"
        return Gate("below", f"below: {found}, and must be at least {least:.2%}.")
    return _not_known(accuracy, least, estimate)
