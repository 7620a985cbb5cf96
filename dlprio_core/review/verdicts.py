"""The log of verdicts, matched to the items and classes that a split has today."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from dlprio_core.core.answers import WRONG, Answers, Said
from dlprio_core.core.arrays import BoolArray, IntArray, places_of_rows
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import QUEUE_KINDS
from dlprio_core.core.settings import GENERATED, TeamSettings
from dlprio_core.core.task import Task
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.split import Split
from dlprio_core.review.changes.renaming import labels_today
from dlprio_core.review.consensus import first_asked, tally, with_votes
from dlprio_core.review.storage.store import IN_PLACE, Store

LAG, LAG_SHARE = 100, 0.01
"""Rows of the log. Reading it takes too long to do at every key."""

CLAIM_SQL = "CASE queue {} END".format(
    " ".join(f"WHEN '{name}' THEN {kind.claim}" for name, kind in QUEUE_KINDS.items())
)
"""A served item's claim, which is NULL outside the ranked queues."""


def _foreseen(store: Store, split: Split, given: Labels, task: Task, doubt: float) -> Labels:
    """Return the label of which the ranker was sure when it first served each item, if it was."""
    served = store.query(
        f"SELECT item_id, input_hash, chance, suggested, {CLAIM_SQL} AS claim FROM served "
        "JOIN batches ON uid = batch WHERE split = ? AND claim IS NOT NULL ORDER BY served.rowid",
        split.name,
    )
    served = served.assign(row=split.locate(served["item_id"], served["input_hash"]))
    served = served[served["row"] >= 0].drop_duplicates("row")
    chance = served["chance"].astype(float)
    estimated = (chance > 0) | task.gives_class_logits  # otherwise 0 stands for no estimate
    sure = served["claim"].where(estimated & (chance < doubt), None)
    sure = sure.mask(chance > 1 - doubt, served["suggested"])
    return given.parse(sure.tolist()).take(places_of_rows(served["row"].to_numpy(), len(split)))


def _said(log: pd.DataFrame, rows: IntArray, labels: Labels, given: Labels, task: Task) -> IntArray:
    """Return the kind of each verdict; Said.NOTHING for one that no longer makes sense."""
    kinds = {special.value: Said[special.name] for special in task.specials}
    said = log["kind"].map(kinds).fillna(Said.NOTHING).to_numpy(np.int64, copy=True)
    said[(log["kind"] == task.answer_kind).to_numpy() & labels.present] = Said.LABEL
    # WRONG is said of one label, which the verdict holds. It lapses when the item gets another.
    stands = (rows < 0) | (labels.present & given.present & ~labels.differs(given))
    said[(said == Said.WRONG) & (log["value"] != "").to_numpy() & ~stands] = Said.NOTHING
    return said


def _retracted(log: pd.DataFrame, rows: IntArray, said: IntArray, task: Task) -> BoolArray:
    """Mark the verdicts whose authors replaced them by a label that has gone since."""
    is_lost = (said == Said.NOTHING) & (log["kind"] == task.answer_kind).to_numpy() & (rows >= 0)
    if not is_lost.any():
        return is_lost
    places = np.arange(len(log))
    lost_at = pd.Series(np.where(is_lost, places, -1)).groupby([rows, log["annotator"].to_numpy()])
    return np.asarray(places < lost_at.transform("max").to_numpy())


class _Reading(NamedTuple):
    state: object
    length: int
    last: str
    batch: str
    verdicts: "SplitVerdicts"


@dataclass(frozen=True)
class SplitVerdicts:
    """All that has been said of one split's items, and the consensus that follows from it."""

    split: Split
    log: pd.DataFrame
    """The store's verdicts, with each one's `row` (or -1) and what kind of answer it `said`."""
    labels: Labels
    """The label that each verdict of the log gives, if it gives one."""
    given: Labels
    team: TeamSettings

    @classmethod
    def read(
        cls,
        dataset: Dataset,
        store: Store,
        name: str,
        team: TeamSettings | None = None,
        lagging: bool = False,
    ) -> "SplitVerdicts":
        """Read the log as it stands; or, if `lagging`, as it stood a few verdicts ago.

        The store keeps the last reading of each split, which all readers share.
        """
        team = team or (TeamSettings() if name == GENERATED else dataset.settings.team)
        split, (length, last), batch = dataset.split(name), store.extent(), store.last_batch_uid()
        state = split, dataset.classes, team, team.adaptive and batch
        kept: _Reading | None = store.readings.get(name)
        if kept and kept.state == state:
            near = kept.batch == batch and 0 < length - kept.length < max(LAG, LAG_SHARE * length)
            if kept.last == last or (lagging and near):
                store.readings[name] = kept._replace(batch=batch)
                return kept.verdicts
        verdicts = cls.of(dataset, store, name, team, store.verdicts(name))
        store.readings[name] = _Reading(state, length, last, batch, verdicts)
        return verdicts

    @classmethod
    def of(
        cls, dataset: Dataset, store: Store, name: str, team: TeamSettings, log: pd.DataFrame
    ) -> "SplitVerdicts":
        """Match a log, as `Store.verdicts` gives it, to the split."""
        split, given = dataset.split(name), dataset.labels(name)
        rows = split.locate(log["item_id"], log["input_hash"])
        labels = labels_today(store, log["value"], log["at"], given)
        said = _said(log, rows, labels, given.take(rows), dataset.task)
        said[_retracted(log, rows, said, dataset.task)] = Said.NOTHING
        labels = labels.only(said == Said.LABEL)
        log.loc[labels.present, "value"] = labels.texts()[labels.present]
        foreseen = np.zeros(len(log), bool)
        if team.adaptive:
            sure = _foreseen(store, split, given, dataset.task, team.doubt).take(rows)
            foreseen = sure.present & labels.present & ~labels.differs(sure)
        return cls(split, log.assign(row=rows, said=said, foreseen=foreseen), labels, given, team)

    def answers_in(self, part: pd.DataFrame) -> Answers:
        """Return the answers of some lines of the log, or of a table that is made of them."""
        said = part["said"].to_numpy(np.int64)
        return Answers(said, self.labels.take(part.index.to_numpy()).only(said == Said.LABEL))

    @cached_property
    def current(self) -> pd.DataFrame:
        """Each annotator's latest verdict on each item, oldest first."""
        return self.opinions.drop_duplicates(["row", "annotator"], keep="last")

    @cached_property
    def opinions(self) -> pd.DataFrame:
        """The same, as `tally` takes them, and with the opinion that a ruler had given before.

        What an engineer says of an item after ruling on it changes that ruling.
        """
        said = self.log[(self.log["row"] >= 0) & (self.log["said"] != Said.NOTHING)]
        if said["ruling"].any():
            said = said.assign(ruling=said.groupby(["row", "annotator"])["ruling"].cummax())
        said = said.drop_duplicates(["row", "annotator", "ruling"], keep="last")
        return with_votes(said, self.answers_in(said), self.given.take(said["row"].to_numpy()))

    @cached_property
    def detached(self) -> pd.DataFrame:
        """Verdicts whose item or class has gone. They count again if it comes back."""
        gone = self.log[(self.log["row"] < 0) | (self.log["said"] == Said.NOTHING)]
        return gone.drop_duplicates(["item_id", "input_hash", "annotator"], keep="last")

    @cached_property
    def mended(self) -> BoolArray:
        """The items that were last called WRONG, and to which the source then gave a new label."""
        last = self.log[self.log["row"] >= 0].drop_duplicates("row", keep="last")
        lapsed = last["row"][(last["kind"] == WRONG.value) & (last["said"] == Said.NOTHING)]
        return self.answers.missing & np.isin(np.arange(len(self.split)), lapsed)

    @cached_property
    def _drops_of_copies(self) -> pd.Series:
        """Marks the log's rulings from the Duplicates page that take a leak out of its split."""
        log = self.log
        drops = log["ruling"] & log["batch"].isna() & (log["said"] == Said.UNUSABLE)
        picked = log["uid"][drops].str.startswith(IN_PLACE).reindex(log.index, fill_value=False)
        return drops & (log["origin"] == "person") & ~picked.astype(bool)

    @cached_property
    def dropped_copies(self) -> BoolArray:
        """The items that are left out for being in both splits."""
        if not self._drops_of_copies.any():
            return np.zeros(len(self.split), bool)
        rows = self.decided["row"][self._drops_of_copies[self.decided.index]]
        return np.isin(np.arange(len(self.split)), rows)

    @cached_property
    def on_labels(self) -> "SplitVerdicts":
        """The same without those rulings, which say nothing of an item or its label."""
        if not self._drops_of_copies.any():
            return self
        kept = np.flatnonzero(~self._drops_of_copies)
        log = self.log.iloc[kept].reset_index(drop=True)
        return replace(self, log=log, labels=self.labels.take(kept))

    @cached_property
    def tally(self) -> pd.DataFrame:
        return tally(self.opinions, self.team)

    def rows_in(self, *states: str) -> IntArray:
        return self.tally.index[self.tally["state"].isin(states)].to_numpy(np.int64)

    @cached_property
    def decided(self) -> pd.DataFrame:
        """The consensus, as one verdict per item that needs no more. A dispute reads as UNSURE."""
        closed = self.tally[self.tally["state"] != "pending"]
        decided = self.opinions.loc[np.sort(closed["verdict"].to_numpy())].copy()
        disputed = decided["row"].isin(self.rows_in("disputed"))
        decided.loc[disputed, ["kind", "value", "said"]] = ["unsure", "", int(Said.UNSURE)]
        return decided

    @cached_property
    def answers(self) -> Answers:
        """The consensus on each item of the split. Readers share it, and must not change it."""
        places = places_of_rows(self.decided["row"].to_numpy(), len(self.split))
        answers = self.answers_in(self.decided).take(places)
        if self.team.overlap == 1:
            return answers
        settled = self.decided[self.decided["row"].isin(self.rows_in("settled"))]
        votes, opinions = settled.set_index("row")["vote"], self.opinions
        with_consensus = opinions["vote"] == opinions["row"].map(votes)
        agreeing = opinions[with_consensus & (opinions["said"] == Said.LABEL)]
        merged = self.answers_in(agreeing).labels.merged(
            agreeing["row"].to_numpy(np.int64), len(answers)
        )
        return answers if merged is None else Answers(answers.said, merged.or_else(answers.labels))

    def wanted(self) -> IntArray:
        """Return how many more opinions to ask for on each item, for now."""
        wanted = np.full(len(self.split), first_asked(self.team))
        wanted[self.tally.index.to_numpy()] = self.tally["wanted"].to_numpy()
        return wanted

    @cached_property
    def _rows_by_annotator(self) -> dict[str, IntArray]:
        return {who: part.to_numpy() for who, part in self.current.groupby("annotator")["row"]}

    def answered_by(self, annotator: str, rows: IntArray) -> BoolArray:
        return np.isin(rows, self._rows_by_annotator.get(annotator, ()))

    def awaits(self, annotator: str, rows: IntArray) -> BoolArray:
        """Mark those of these items that could use this annotator's opinion."""
        return (self.answers.said[rows] == Said.NOTHING) & ~self.answered_by(annotator, rows)
