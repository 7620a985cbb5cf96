"""What a project has been told about each item, which decides whether an answer is news."""

from functools import cached_property

import numpy as np
import pandas as pd

from dlprio_core.core.labels import LabelTexts
from dlprio_core.data.dataset import Dataset
from dlprio_core.exchange.importing.vocabulary import Stored
from dlprio_core.exchange.snapshots import action_mark
from dlprio_core.review.changes.renaming import labels_today
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts


def _said(kind: str, value: str) -> Stored:
    """Return an answer without the values that a "wrong" was said of."""
    return kind, "" if kind == "wrong" else value


def action_numbers(store: Store) -> dict[str, int]:
    """Return each action's place in the log by its mark, undone and withdrawn ones too."""
    return {action_mark(uid): seq for uid, seq in store.rows("SELECT uid, seq FROM actions")}


class History:
    """One split's verdicts, by row."""

    def __init__(self, dataset: Dataset, store: Store, name: str) -> None:
        self._store = store
        self.verdicts = SplitVerdicts.read(dataset, store, name)

    @cached_property
    def given(self) -> LabelTexts:
        return self.verdicts.given.texts()

    @cached_property
    def consensus(self) -> dict[int, Stored]:
        return {v.row: _said(v.kind, v.value) for v in self.verdicts.decided.itertuples()}

    @cached_property
    def standing(self) -> dict[tuple[str, int], Stored]:
        """By annotator and row, the latest answer."""
        log = self.verdicts.log.itertuples()
        return {(v.annotator, v.row): _said(v.kind, v.value) for v in log}

    @cached_property
    def imported(self) -> dict[tuple[str, int], tuple[Stored, str]]:
        """By annotator and row, the latest imported answer and its action's mark."""
        log = self.verdicts.log[self.verdicts.log["origin"] == "imported"]
        latest = log.drop_duplicates(["annotator", "row"], keep="last").itertuples()
        return {(v.annotator, v.row): (_said(v.kind, v.value), action_mark(v.uid)) for v in latest}

    @cached_property
    def _ever(self) -> pd.DataFrame:
        """Every verdict, even if undone or withdrawn, since an export may have been made before."""
        split = self.verdicts.split
        log = self._store.query(
            "SELECT item_id, input_hash, verdicts.kind, value, annotator, origin, at "
            "FROM verdicts JOIN actions ON action = seq WHERE split = ?",
            split.name,
        )
        today = labels_today(self._store, log["value"], log["at"], self.verdicts.given)
        said = list(map(_said, log["kind"], np.where(today.present, today.texts(), log["value"])))
        return log.assign(row=split.locate(log["item_id"], log["input_hash"]), said=said)

    @cached_property
    def _ever_by_row(self) -> dict[int, list[tuple[Stored, str, str]]]:
        found: dict[int, list[tuple[Stored, str, str]]] = {}
        for v in self._ever.itertuples():
            found.setdefault(v.row, []).append((v.said, v.annotator, v.origin))
        return found

    @cached_property
    def _ever_by_id(self) -> set[tuple[str, Stored]]:
        return set(zip(self._ever["item_id"], self._ever["said"], strict=True))

    def knows(self, row: int) -> bool:
        return row in self._ever_by_row

    def has_heard(
        self, row: int, answer: Stored | None, annotator: str | None, origin: str | None
    ) -> bool:
        """Return whether the item ever had this answer; from this annotator and origin, if any."""
        return any(
            said == answer and annotator in (None, who) and origin in (None, how)
            for said, who, how in self._ever_by_row.get(row, [])
        )

    def was_another_items(self, item_id: str, row: int, answer: Stored | None) -> bool:
        """Return whether this answer was given under this id, but not to today's item of it."""
        is_its_own = self.has_heard(row, answer, annotator=None, origin=None)
        return (item_id, answer) in self._ever_by_id and not is_its_own
