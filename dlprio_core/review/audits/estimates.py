"""What a queue's audits say of the items that nobody has judged."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.review.audits import draws, exposure, yields
from dlprio_core.review.audits.estimator import (
    TWO_SIDED,
    Confidence,
    Frame,
    Interval,
    Sample,
    remaining,
)
from dlprio_core.review.audits.versions import Version
from dlprio_core.review.changes.renaming import labels_today
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.statuses import UNSETTLED
from dlprio_core.review.storage.store import IN_PLACE

MOST_DISPUTED = 0.1
"""Up to this share of an audit, disputed items are treated like unsure ones."""
FEW = 0.02
"""So few unknown items, beside the known ones, need no audit: each may simply be either."""
FEW_UNSURE = 0.5
"""The same, once all of them have been answered, and no audit could tell more."""


@dataclass(frozen=True)
class _Audit:
    frame: Frame
    members: BoolArray
    batch: str
    places: IntArray
    """Where in `served` the audit items are that the annotator came to."""
    drawn: int
    gone_finds: float | None
    """If reviewed items have been taken out of the source, the finds among those of its frame."""


class Estimates:
    """Estimates the unjudged items, by the audits that can judge the model or a `version`."""

    def __init__(self, queue: ReviewQueue, version: Version | None = None) -> None:
        self.queue, self.verdicts = queue, queue.verdicts()
        self.answers, self.eligible = self.verdicts.answers, queue.eligible()
        self.unknown = self.eligible & self.answers.open
        self.served = yields.served_items(queue.store, self.verdicts, queue.kind)
        self.own, self.learnable = None, np.zeros(len(self.answers), bool)
        if queue.kind.judges_model:
            self.own = exposure.meet_own(queue.signals, queue.store)
            self.learnable = exposure.learnable(queue.dataset, queue.store, version or self.own)
        self.version = version or self.own
        self._audits: list[_Audit] = []
        self.audited_batches = self.skipped_batches = 0
        self._gather_audits()

    def _gather_audits(self) -> None:
        served, verdicts = self.served, self.verdicts
        batches, reached = served.groupby("batch", sort=False).indices, self._reached()
        audit, rows = served["audit"].to_numpy(), served["row"].to_numpy()
        skipped = ~served["answered"].to_numpy() & (rows >= 0)
        learnable = self.learnable[rows] & (rows >= 0)
        # Verdicts on a class that has gone are no random part of an audit.
        lost = skipped & np.isin(rows, verdicts.detached["row"]) & ~verdicts.mended[rows]
        pending, disputed = (np.isin(rows, verdicts.rows_in(state)) for state in UNSETTLED)
        for uid, frame, members in draws.load(self.queue.store, self.queue.name, verdicts.split):
            if uid not in batches:  # it was served a moment ago, in another thread
                continue
            self.audited_batches += 1
            drawn = batches[uid][audit[batches[uid]]]
            if pending[drawn].any() or disputed[drawn].sum() > MOST_DISPUTED * len(drawn):
                continue  # those that settle first are the easy ones, and no fair sample
            places = drawn[reached[drawn]]
            if not len(places) or learnable[drawn].any() or lost[drawn].any():
                continue
            if 2 * skipped[places].sum() > len(places):  # someone answered only what caught the eye
                self.skipped_batches += 1
                continue
            gone_finds = None
            if (rows[places] < 0).mean() > 2 * (1 - members.sum() / frame.size):  # not by chance
                if not self._claims_hold(batches[uid]):
                    self._audits.clear()  # those that lost no item are no fair sample either
                    continue
                later = served.index > batches[uid][-1]
                in_frame = served[later | served.index.isin(drawn)]
                in_frame = in_frame.drop_duplicates(["item_id", "input_hash"])
                gone_finds = float(in_frame["gone_find"].sum())
            self._audits.append(_Audit(frame, members, uid, places, len(drawn), gone_finds))

    def _claims_hold(self, places: IntArray) -> bool:
        """Return whether the items left of a batch still have the claims that they had then."""
        queue = self.queue
        if not queue.kind.judges_model:
            return True
        left = self.served.iloc[places].query("row >= 0")
        claims = self.version.predicted if self.version else queue.claims()
        now = claims.take(left["row"].to_numpy())
        then = labels_today(queue.store, left["claim"], left["opened_at"], now)
        return len(left) > 0 and bool((then.texts() == now.texts()).all())

    def _reached(self) -> BoolArray:
        """Mark the served items up to the last answer of their batch.

        Answers given in the grid name their batch. Others count for the item's latest one,
        unless an engineer picked the item, perhaps because it looked wrong.
        """
        served, log = self.served, self.verdicts.log
        number, uids = pd.factorize(served["batch"])
        named, stride = uids.get_indexer(log["batch"]), len(self.answers) + 1
        own = np.isin(number * stride + served["row"], (named * stride + log["row"])[named >= 0])
        unpicked = log["row"][~log["uid"].str.startswith(IN_PLACE).astype(bool)]
        elsewhere = served["latest"] & served["row"].isin(unpicked)
        here = served["answered"] & np.where(np.isin(number, named), own, elsewhere)
        last = served["position"].where(here, -1).groupby(number).transform("max")
        return (served["position"] <= last).to_numpy()

    def _of_audits(self, column: str) -> NDArray[Any]:
        places = [audit.places for audit in self._audits]
        return self.served[column].to_numpy()[np.concatenate(places) if places else []]

    @property
    def audited(self) -> int:
        """The audit verdicts on which the estimates rest: those that say whether a claim holds."""
        return int(self._of_audits("judged").sum())

    @property
    def audit_rows(self) -> list[int]:
        return list(self._of_audits("row").tolist())

    @property
    def added(self) -> int:
        """How many waiting items came after the last audit."""
        if not self._audits:
            return 0
        new = self.queue.waiting() & ~self._audits[-1].members
        return len(np.setdiff1d(np.flatnonzero(new), self.served["row"]))

    def _chances(self, known: FloatArray, missed: BoolArray) -> FloatArray:
        """Guess the chances of items that an audit missed. None unserved is safer than usual."""
        frame = self._audits[-1].frame
        reviewed = self.eligible & ~self.unknown
        usual = (known[reviewed].sum() + frame.expected) / (reviewed.sum() + frame.size)
        doubt = self.queue.chances()[missed].mean() if missed.any() else 0
        chances, present = np.full(len(known), max(usual, doubt)), self.served.query("row >= 0")
        chances[present["row"].to_numpy()] = present["chance"].to_numpy()
        return chances

    def _expected(self) -> float:
        """Scale the ranker's last figure down as far as its last batch fell short of it."""
        last = self._audits[-1]
        batch = self.served[self.served["batch"] == last.batch]
        seen = batch[batch["judged"]]
        kept = min(1.0, (seen["find"].sum() + 0.1) / (seen["chance"].sum() + 0.1))
        return kept * last.frame.expected * (last.members & self.unknown).sum() / last.frame.size

    def _unaudited_sum(self, unknown: BoolArray) -> Interval | None:
        """Allow each unknown item to be either, if they are few beside the known ones."""
        count, known = int(unknown.sum()), int((~self.queue.known().missing).sum())
        share = FEW if self.answers.missing[unknown].any() else FEW_UNSURE
        return Interval(count / 2, 0.0, float(count)) if count <= share * known else None

    def unknown_sum(
        self,
        outcomes: FloatArray,
        unknown: BoolArray,
        confidence: Confidence = TWO_SIDED,
        own_finds: bool = True,
    ) -> Interval | None:
        """Estimate the sum of the `unknown` items' outcomes, given those of all others."""
        if not unknown.any() or not self.audited:
            return self._unaudited_sum(unknown)
        known = np.where(unknown, 0.0, outcomes)
        seen = np.r_[np.where(unknown, np.nan, known), 0.0]  # an item that has gone is -1
        chances = self._chances(known, unknown & ~self._audits[-1].members)
        columns = [
            self.served[name].to_numpy()
            for name in ("row", "chance", "draw_probability", "gone_find")
        ]
        samples, counted = [], np.flatnonzero(known)
        for audit in self._audits:
            rows, foreseen, probabilities, gone = (column[audit.places] for column in columns)
            missed = np.flatnonzero(unknown & ~audit.members)
            sample = Sample(
                audit.frame,
                np.where((rows < 0) & (audit.gone_finds is not None), gone, seen[rows]),
                foreseen,
                probabilities,
                audit.drawn,
                known=float(known[counted] @ audit.members[counted]) + (audit.gone_finds or 0),
                missed=len(missed),
                missed_chances=float(chances[missed].sum()),
            )
            samples.append(sample)
        expected = self._expected() if own_finds else 0
        return remaining(samples, int(unknown.sum()), expected, confidence)

    def remaining(self) -> Interval | None:
        """Estimate the finds among the items that have no verdict, or only UNSURE."""
        if not self.audited and (not self.audited_batches or self.queue.waiting().any()):
            return None
        finds = self.queue.finds(self.queue.known())
        if self.queue.kind.claim != "label":
            return self.unknown_sum(finds.astype(float), self.unknown)
        # A fault that the source has mended still stands for others like it.
        finds[self.served["row"][self.served["find"]].to_numpy()] = True
        unchecked = self.unknown & self.verdicts.mended
        others = self.unknown_sum((finds | unchecked).astype(float), self.unknown & ~unchecked)
        return others and replace(others, high=others.high + int(unchecked.sum()))
