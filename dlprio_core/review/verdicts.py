"""The log of verdicts, matched to the items and classes that a split has today."""

from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from dlprio_core.core.answers import CODES
from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.core.settings import FINDS, TeamSettings
from dlprio_core.data.split import Split
from dlprio_core.data.targets import value_code
from dlprio_core.ranking.contract import NO_ANSWER, UNSURE_CODE
from dlprio_core.review.changes.renaming import codes_today
from dlprio_core.review.consensus import first_asked, tally, value_votes
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.workspace import Workspace

LAG, LAG_SHARE = 100, 0.01
"""Rows of the log. Reading it takes too long to do at every key."""


def _foreseen(store: Store, split: Split, classes: list[str], doubt: float) -> IntArray:
    """The answer of which the ranker was sure when it first served each item, or NO_ANSWER."""
    served = store.query(
        "SELECT item_id, input_hash, chance, suggested, "
        "CASE queue WHEN 'faults' THEN label ELSE predicted END AS claim "
        "FROM served JOIN batches ON uid = batch "
        "WHERE split = ? AND queue IN ('failures', 'faults') ORDER BY served.rowid",
        split.name,
    )
    served = served.assign(row=split.locate(served["item_id"], served["input_hash"]))
    served = served[served["row"] >= 0].drop_duplicates("row")
    chance, names = served["chance"].to_numpy(float), pd.Index(classes, dtype=object)
    if "targets" in split.given:  # a chance of 0 is from a ranker that gives none
        sure = np.where((chance > 0) & (chance < doubt), 0, NO_ANSWER)
    else:
        either = [names.get_indexer(served[column]) for column in ("claim", "suggested")]
        sure = np.select([chance < doubt, chance > 1 - doubt], either, NO_ANSWER)
    foreseen = np.full(len(split), NO_ANSWER)
    foreseen[served["row"].to_numpy()] = sure
    return foreseen


class _Kept(NamedTuple):
    state: object
    length: int
    last: str
    batch: str
    ledger: "Ledger"


_KEPT: WeakKeyDictionary[Store, dict[str, _Kept]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Ledger:
    split: Split
    log: pd.DataFrame
    """The store's verdicts with `row`, and `code` as in an array of answers. Either may be -1."""
    team: TeamSettings

    @classmethod
    def read(
        cls,
        workspace: Workspace,
        store: Store,
        name: str,
        team: TeamSettings | None = None,
        lagging: bool = False,
    ) -> "Ledger":
        """As the log stands; or, if `lagging`, as it stood a few verdicts ago, in this batch."""
        team = team or (TeamSettings() if name == FINDS else workspace.settings.team)
        split, (length, last), batch = workspace.split(name), store.extent(), store.last_batch_uid()
        state = split, workspace.classes, team, team.adaptive and batch
        kept = _KEPT.setdefault(store, {}).get(name)
        if kept and kept.state == state:
            near = kept.batch == batch and 0 < length - kept.length < max(LAG, LAG_SHARE * length)
            if kept.last == last or (lagging and near):
                _KEPT[store][name] = kept._replace(batch=batch)
                return kept.ledger
        ledger = cls._of(workspace, store, name, team)
        _KEPT[store][name] = _Kept(state, length, last, batch, ledger)
        return ledger

    @classmethod
    def _of(cls, workspace: Workspace, store: Store, name: str, team: TeamSettings) -> "Ledger":
        split, classes, log = workspace.split(name), workspace.classes, store.verdicts(name)
        named = codes_today(store, log["value"], log["at"], classes)
        rows, targets = split.locate(log["item_id"], log["input_hash"]), split.given.get("targets")

        def code(kind: str, value: str, row: int, position: int) -> int:
            if kind == "values":
                return NO_ANSWER if targets is None else value_code(value, targets[row])
            if kind == "wrong" and (targets is None or (value and value_code(value, targets[row]))):
                return NO_ANSWER
            return position if kind == "class" else CODES[kind]

        said = zip(
            log["kind"].tolist(), log["value"].tolist(), rows.tolist(), named.tolist(), strict=True
        )
        codes = np.fromiter(starmap(code, said), np.int64, len(log))
        is_class = (log["kind"] == "class") & (codes >= 0)
        log.loc[is_class, "value"] = np.array(classes, dtype=object)[codes[is_class]]
        foreseen = team.adaptive and _foreseen(store, split, classes, team.doubt)[rows] == codes
        return cls(split, log.assign(row=rows, code=codes, foreseen=foreseen), team)

    @cached_property
    def current(self) -> pd.DataFrame:
        """Each annotator's latest verdict on each item, oldest first."""
        return self.opinions.drop_duplicates(["row", "annotator"], keep="last")

    @cached_property
    def opinions(self) -> pd.DataFrame:
        """The same, as `tally` takes them, and with the opinion that a ruler had given before.

        What an engineer says of an item after ruling on it changes that ruling.
        """
        said = self.log[(self.log["row"] >= 0) & (self.log["code"] != NO_ANSWER)]
        if said["ruling"].any():
            said = said.assign(ruling=said.groupby(["row", "annotator"])["ruling"].cummax())
        said = said.drop_duplicates(["row", "annotator", "ruling"], keep="last")
        said = said.assign(
            vote=said["code"], verdict=said.index, imported=said["origin"] == "imported"
        )
        targets = self.split.given.get("targets")
        return said if targets is None else value_votes(said, targets)

    @cached_property
    def detached(self) -> pd.DataFrame:
        """Verdicts whose item or class has gone. They count again if it comes back."""
        gone = self.log[(self.log["row"] < 0) | (self.log["code"] == NO_ANSWER)]
        return gone.drop_duplicates(["item_id", "input_hash", "annotator"], keep="last")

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
        decided.loc[disputed, ["kind", "value", "code"]] = ["unsure", "", UNSURE_CODE]
        return decided

    def wanted(self) -> IntArray:
        """How many more opinions to ask for on each item, for now."""
        wanted = np.full(len(self.split), first_asked(self.team))
        wanted[self.tally.index.to_numpy()] = self.tally["wanted"].to_numpy()
        return wanted

    @cached_property
    def _rows_by_annotator(self) -> dict[str, IntArray]:
        return {who: part.to_numpy() for who, part in self.current.groupby("annotator")["row"]}

    def answered_by(self, annotator: str, rows: IntArray) -> BoolArray:
        return np.isin(rows, self._rows_by_annotator.get(annotator, ()))

    def awaits(self, annotator: str, rows: IntArray) -> BoolArray:
        """Whether each of these items could use this annotator's opinion."""
        return (self.answers[rows] == NO_ANSWER) & ~self.answered_by(annotator, rows)

    @cached_property
    def answers(self) -> IntArray:
        answers = np.full(len(self.split), NO_ANSWER)
        answers[self.decided["row"].to_numpy()] = self.decided["code"].to_numpy()
        answers.flags.writeable = False  # every reader of the split shares it
        return answers
