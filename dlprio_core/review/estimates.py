"""What a queue's audits say: the finds that remain, and the model's accuracy on the pool."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlprio_core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.rankers.base import NO_ANSWER, is_open
from dlprio_core.review import draws
from dlprio_core.review.desk import Desk
from dlprio_core.review.estimator import Frame, Interval, Sample, remaining
from dlprio_core.review.findings import is_dropped, is_failure

MOST_DISPUTED = 0.1
"""Up to this share of an audit, disputed items are treated like unsure ones."""
UNSETTLED = ("pending", "disputed")
FEW = 0.02
"""So few unknown items, beside the known ones, need no audit: each may simply be either."""


@dataclass(frozen=True)
class _Audit:
    frame: Frame
    members: BoolArray
    batch: str
    places: IntArray
    """Where in `served` the audit items are that the annotator came to."""
    drawn: int


class Estimates:
    """As the desk's verdicts stand now."""

    def __init__(self, desk: Desk) -> None:
        self.desk, self.ledger = desk, desk.ledger()
        self.answers, self.eligible = self.ledger.answers, desk.eligible()
        self.unknown = self.eligible & is_open(self.answers)
        self._audits: list[_Audit] = []
        self.audited_batches = self.skipped_batches = 0
        served, ledger = self.served, self.ledger
        batches, reached = served.groupby("batch", sort=False).indices, self._reached()
        audit = served["audit"].to_numpy()
        skipped = (~served["answered"] & (served["row"] >= 0)).to_numpy()
        pending, disputed = (np.isin(served["row"], ledger.rows_in(s)) for s in UNSETTLED)
        for uid, frame, members in draws.load(desk.store, desk.queue, ledger.split):
            if uid not in batches:  # it was served a moment ago, in another thread
                continue
            self.audited_batches += 1
            drawn = batches[uid][audit[batches[uid]]]
            if pending[drawn].any() or disputed[drawn].sum() > MOST_DISPUTED * len(drawn):
                continue  # those that settle first are the easy ones, and no fair sample
            places = drawn[reached[drawn]]
            if 2 * skipped[places].sum() > len(places):  # someone answered only what caught the eye
                self.skipped_batches += 1
            elif len(places):
                self._audits.append(_Audit(frame, members, uid, places, len(drawn)))

    @cached_property
    def served(self) -> pd.DataFrame:
        """Every item of every batch, with today's `row`, and whether it is `answered`, a `find`."""
        served = self.desk.store.query(
            "SELECT batch, selection, model_version, position, item_id, input_hash, audit, chance, "
            "draw_probability FROM served JOIN batches ON uid = batch "
            "WHERE queue = ? AND split = ? ORDER BY batches.rowid, position",
            self.desk.queue,
            self.desk.split,
        ).astype({"position": int, "audit": bool, "chance": float, "draw_probability": float})
        rows = self.ledger.split.locate(served["item_id"], served["input_hash"])
        answers = np.where(rows >= 0, self.answers[rows], NO_ANSWER)
        chosen = pd.Series(rows)[served["draw_probability"] > 0]  # not for a further opinion
        return served.assign(
            row=rows,
            answered=(answers != NO_ANSWER) & ~np.isin(rows, self.ledger.rows_in("disputed")),
            find=self.desk.is_find(rows, answers),
            latest=served.index.isin(chosen.drop_duplicates(keep="last").index),
        )

    def _reached(self) -> BoolArray:
        """The served items up to the last answer of their batch.

        Answers given in the grid name their batch. Others count for the item's latest one.
        """
        served, log = self.served, self.ledger.log
        number, uids = pd.factorize(served["batch"])
        named, span = uids.get_indexer(log["batch"]), len(self.answers) + 1
        own = np.isin(number * span + served["row"], (named * span + log["row"])[named >= 0])
        here = served["answered"] & np.where(np.isin(number, named), own, served["latest"])
        last = served["position"].where(here, -1).groupby(number).transform("max")
        return (served["position"] <= last).to_numpy()

    def _of_audits(self, column: str) -> NDArray[Any]:
        places = [audit.places for audit in self._audits]
        return self.served[column].to_numpy()[np.concatenate(places) if places else []]

    @property
    def audited(self) -> int:
        """The audit verdicts on which the estimates rest."""
        return int(self._of_audits("answered").sum())

    @property
    def audit_rows(self) -> list[int]:
        return list(self._of_audits("row").tolist())

    @property
    def added(self) -> int:
        """How many waiting items came after the last audit."""
        if not self._audits:
            return 0
        new = self.desk.waiting() & ~self._audits[-1].members
        return len(np.setdiff1d(np.flatnonzero(new), self.served["row"]))

    def _chances(self, known: FloatArray, missed: BoolArray) -> FloatArray:
        """For items that an audit missed. One never served is no safer than items were at first."""
        frame = self._audits[-1].frame
        usual = (known.sum() + frame.expected) / (
            (self.eligible & ~self.unknown).sum() + frame.size
        )
        doubt = self.desk.own_chances()[missed].mean() if missed.any() else 0
        chances, present = np.full(len(known), max(usual, doubt)), self.served.query("row >= 0")
        chances[present["row"].to_numpy()] = present["chance"].to_numpy()
        return chances

    def _expected(self) -> float:
        """The ranker's last figure, scaled down as far as its last batch fell short of it."""
        last = self._audits[-1]
        batch = self.served[self.served["batch"] == last.batch]
        seen = batch[batch["answered"]]
        kept = min(1.0, (seen["find"].sum() + 0.1) / (seen["chance"].sum() + 0.1))
        return kept * last.frame.expected * (last.members & self.unknown).sum() / last.frame.size

    def _unknown_sum(self, outcomes: FloatArray, own_finds: bool = True) -> Interval | None:
        """The sum of the unknown items' outcomes, given those of the others."""
        count = int(self.unknown.sum())
        if not count or not self._audits:
            waits = (self.answers[self.unknown] == NO_ANSWER).any()
            few = not waits or count <= FEW * (self.desk.known() != NO_ANSWER).sum()
            return Interval(count / 2, 0.0, float(count)) if few else None
        known = np.where(self.eligible & ~self.unknown, outcomes, 0.0)
        seen = np.r_[np.where(self.unknown, np.nan, known), 0.0]  # an item that has gone is -1
        chances = self._chances(known, self.unknown & ~self._audits[-1].members)
        columns = [self.served[name].to_numpy() for name in ("row", "chance", "draw_probability")]
        samples, counted = [], np.flatnonzero(known)
        for audit in self._audits:
            rows, foreseen, probabilities = (column[audit.places] for column in columns)
            missed = np.flatnonzero(self.unknown & ~audit.members)
            sample = Sample(
                audit.frame,
                seen[rows],
                foreseen,
                probabilities,
                audit.drawn,
                known=float(known[counted] @ audit.members[counted]),
                missed=len(missed),
                missed_chances=float(chances[missed].sum()),
            )
            samples.append(sample)
        return remaining(samples, count, self._expected() if own_finds else 0)

    def remaining(self) -> Interval | None:
        """The finds among the items that have no verdict, or only UNSURE."""
        if not self._audits and (not self.audited_batches or self.desk.waiting().any()):
            return None
        finds = self.desk.is_find(np.arange(len(self.answers)), self.answers)
        return self._unknown_sum(finds.astype(float))

    def accuracy(self, predicted: IntArray | None = None) -> Interval | None:
        """Of the model, or of other predictions, on the pool's items that have a class."""
        predicted = self.desk.predicted() if predicted is None else predicted
        if (predicted < 0)[self.desk.sound()].any():
            return None
        own = bool((predicted == self.desk.predicted()).all())
        known = self.desk.known()
        failed, dropped = is_failure(known, predicted), is_dropped(known)
        counted = len(known)
        failures = int(((failed | ~self.desk.sound()) & ~dropped).sum())  # NaN is never right
        rest = self._unknown_sum(failed.astype(float), own)
        if rest is None or counted == dropped.sum():
            return None
        rate = (failures + rest.value) / (counted - dropped.sum())
        if dropped.any():
            # The usual linearised ratio: a dropped item is taken to fail at the overall rate.
            unseen = self._unknown_sum(dropped.astype(float), False) or rest
            rate = min(1, (failures + rest.value) / max(1, counted - dropped.sum() - unseen.value))
            rest = self._unknown_sum(failed + rate * dropped, own) or rest
        sure = failures + rate * dropped.sum()
        shares = (1 - (sure + part) / counted for part in (rest.value, rest.high, rest.low))
        return Interval(*(float(np.clip(share, 0, 1)) for share in shares))
