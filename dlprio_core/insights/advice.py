"""Whether another batch is worth it. docs/estimates.md lists the rules."""

from math import ceil
from typing import Literal

import pandas as pd

from dlprio_core.insights.wording import counts, number
from dlprio_core.review.audits.estimates import Estimates
from dlprio_core.review.audits.estimator import Interval
from dlprio_core.review.audits.yields import FEWEST, RECENT, ranked_items
from dlprio_core.review.batches.composing import audit_share

WORTH, CLEAN, ADDED = 0.05, 0.02, 0.05
Advice = Literal[
    "start",
    "wait",
    "adjudicate",
    "continue",
    "switch",
    "audit",
    "stop",
    "clean",
    "done",
    "measure",
]
HEADLINES: dict[Advice, str] = {
    "start": "Review a batch first.",
    "wait": "Finish the open batches first.",
    "adjudicate": "Adjudicate the disputes first.",
    "continue": "Another batch is worth it.",
    "switch": "The ranking has run dry, but {noun} may remain.",
    "audit": "The ranking has run dry, but it takes more audits to stop.",
    "stop": "You can stop.",
    "clean": "This looks nearly clean.",
    "done": "Nothing is left to review.",
    "measure": "Batches now only measure.",
}


def _too_few(estimates: Estimates, enough: int) -> str:
    if (estimates.served["model_version"] != estimates.queue.model_version()).any():
        return "The predictions or the data have changed, so earlier batches foretell nothing."
    if (estimates.served["answered"] & ~estimates.served["judged"]).any():
        return "Too few answers so far say whether a claim is right, so nothing is known."
    return f"It takes {enough} verdicts on ranked items, given in batches, to judge their yield."


def _dry(estimates: Estimates, ranked: pd.Series, rest: Interval | None) -> tuple[Advice, str]:
    """Advise by the audits, which say whether anything is left once the ranking finds little."""
    noun, waiting = estimates.queue.name, estimates.queue.waiting().sum()
    if rest is None:
        return "audit", "With no audit verdicts, nothing is known of the items not reviewed."
    left = "The audits put those unfound at {1}.".format(*counts(rest))
    met = estimates.served.query("audit")["find"].any() and rest.value > max(5, CLEAN * waiting)
    if met or rest.low > max(5, CLEAN / 4 * waiting):
        ways = "Look under Regions, try another method or embedder, or audit more."
        return "switch", f"{left} {ways}"
    if rest.high > (few := max(5, CLEAN * estimates.eligible.sum())):
        share = audit_share(estimates.queue)
        coming = f"The next batch is {share:.0%} audit items."
        return "audit", f"{left} To stop, that must end below {few:,.0f}. {coming}"
    if ranked.sum() <= CLEAN * len(ranked):
        held = f"The {len(ranked):,} most suspicious items held {number(ranked.sum(), noun)}"
        return "clean", f"{held}, so another batch would find few or none. {left}"
    return "stop", f"Another batch would find few. {left}"


def advise(estimates: Estimates, rest: Interval | None) -> tuple[Advice, str]:
    """Return the advice, and why."""
    queue, served = estimates.queue, estimates.served
    waiting, size = int(queue.waiting().sum()), queue.settings.review.batch_size
    pending = len(estimates.verdicts.rows_in("pending"))
    disputed = len(estimates.verdicts.rows_in("disputed"))
    if disputed and (not waiting or disputed > WORTH * len(estimates.verdicts.decided)):
        items = number(disputed, "items")
        return "adjudicate", f"Annotators disagree on {items}; see the Team page."
    if not waiting:
        unsure = int(estimates.unknown.sum())
        left = f" Nothing is known of {number(unsure, 'unsure items')}." if unsure else ""
        return "done", f"Every item has a verdict, or came with its label.{left}"
    if audit_share(queue) == 1:
        more = "Four times as many audit verdicts would halve the interval."
        return "measure", more if estimates.audited else "The first one gives an estimate."
    if estimates.added > ADDED * waiting:
        return "start", f"{estimates.added:,} items have been added since the last one."
    top = ranked_items(served, queue.model_version())
    ranked = top["find"][top["judged"]]
    if len(ranked) < FEWEST and pending:
        return "wait", f"Further opinions are needed on {number(pending, 'items')}."
    if len(ranked) < FEWEST:
        return "start", _too_few(estimates, FEWEST)
    recent = ranked.tail(RECENT)
    lately = f"The last {len(recent)} ranked items held {number(recent.sum(), queue.name)}."
    if recent.mean() >= WORTH and ranked.mean() > CLEAN:
        most = ceil(recent.mean() * min(size * (1 - audit_share(queue)), waiting))
        if rest and most > rest.value:
            return "continue", f"{lately} The next batch may find many of those that are left."
        return "continue", f"{lately} At that rate the next batch finds up to {most:,}."
    ahead = int((~top["answered"].iloc[: top.index.get_loc(ranked.index[-1])]).sum())
    if ahead > len(recent) / 10:
        return "wait", f"{lately} But {ahead:,} more suspicious ones have no verdict yet."
    if len(ranked) < min(RECENT, size / 2):
        return "start", f"{lately} That is too few to go by."
    advice, because = _dry(estimates, ranked, rest)
    return advice, because if advice == "clean" else f"{lately} {because}"
