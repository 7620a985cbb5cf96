"""The pool's audit items, on which nothing is ever trained.

The labels queue takes its own in a random order that is fixed for each item. It keeps the first
part of that order out of the ranking, or else later audits would meet only the easy items.
"""

from dataclasses import dataclass

import numpy as np

from dlprio_core.core.answers import Answers
from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, places_of_rows
from dlprio_core.core.queue_kinds import LABELS, QueueKind
from dlprio_core.core.settings import ReviewSettings
from dlprio_core.data.identity.evidence import mixed
from dlprio_core.data.split import Split
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts

RESERVED = 0.2
ANSWERED = 0.9
"""A sample reaches as far into the order as this share of it has been audited."""


def turns(pool: Split, seed: int) -> FloatArray:
    """Return each item's place in the order, from 0 to 1. Other items have no bearing on it."""
    return mixed(pool.fingerprints.astype(np.uint64) ^ mixed(np.array([seed]))) / 2.0**64


def reserved_share(settings: ReviewSettings) -> float:
    if settings.audit_share == "auto":
        return RESERVED
    return max(RESERVED, 2 * settings.audit_share) if settings.audit_share else 0


def audit_items(store: Store, pool: Split, kind: QueueKind | None = None) -> BoolArray:
    """Mark the items that a queue, or any, has drawn for an audit."""
    served = store.query(
        "SELECT item_id, input_hash FROM served JOIN batches ON uid = batch "
        "WHERE split = 'pool' AND audit AND queue = coalesce(?, queue)",
        kind.name if kind else None,
    )
    return places_of_rows(pool.locate(served["item_id"], served["input_hash"]), len(pool)) >= 0


@dataclass(frozen=True)
class AuditSample:
    """A simple random sample of the items that came without a label."""

    rows: IntArray
    answers: Answers
    """For those rows. One that was skipped has none."""
    ahead: int
    """Audit verdicts that do not count yet, since items before them in the order have none."""

    @classmethod
    def of(cls, store: Store, verdicts: SplitVerdicts, seed: int) -> "AuditSample":
        pool, answered = verdicts.split, ~verdicts.answers.missing
        audited = audit_items(store, pool, LABELS) & answered
        # An item that was labelled in any other way can never be audited, and needs no suggestion.
        order = np.flatnonzero(~verdicts.given.present & (audited | ~answered))
        order = order[np.argsort(turns(pool, seed)[order], kind="stable")]
        audited = audited[order]
        is_whole = audited & (np.cumsum(audited) >= ANSWERED * np.arange(1, len(order) + 1))
        count = int(np.flatnonzero(is_whole).max(initial=-1)) + 1
        answers = verdicts.answers.take(np.where(audited, order, -1)[:count])
        return cls(order[:count], answers, int(audited[count:].sum()))
