"""The log of verdicts, matched to the items and classes that a split has today."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dlprio_core.arrays import IntArray
from dlprio_core.data.labels import positions
from dlprio_core.data.split import Split
from dlprio_core.data.targets import value_code
from dlprio_core.rankers.base import NO_ANSWER, UNSURE_CODE
from dlprio_core.review.answers import CODES
from dlprio_core.review.store import Store


@dataclass(frozen=True)
class Ledger:
    split: Split
    log: pd.DataFrame
    """The store's verdicts with `row`, and `code` as in an array of answers. Either may be -1."""

    @classmethod
    def read(cls, store: Store, split: Split, classes: list[str]) -> "Ledger":
        log = store.verdicts(split.name)
        known = positions(log["value"].unique(), classes)
        rows, targets = split.locate(log["item_id"], log["input_hash"]), split.given.get("targets")

        def code(kind: str, value: str, row: int) -> int:
            if kind == "values":
                return NO_ANSWER if targets is None else value_code(value, targets[row])
            if kind == "wrong" and (targets is None or (value and value_code(value, targets[row]))):
                return NO_ANSWER
            return known.get(value, NO_ANSWER) if kind == "class" else CODES[kind]

        codes = list(map(code, log["kind"], log["value"], rows))
        return cls(split, log.assign(row=rows, code=np.array(codes, dtype=np.int64)))

    @cached_property
    def current(self) -> pd.DataFrame:
        """Each annotator's latest verdict on each item, oldest first."""
        attached = self.log[(self.log["row"] >= 0) & (self.log["code"] != NO_ANSWER)]
        return attached.drop_duplicates(["row", "annotator"], keep="last")

    @cached_property
    def detached(self) -> pd.DataFrame:
        """Verdicts whose item or class has gone. They count again if it comes back."""
        gone = self.log[(self.log["row"] < 0) | (self.log["code"] == NO_ANSWER)]
        return gone.drop_duplicates(["item_id", "input_hash", "annotator"], keep="last")

    @cached_property
    def decided(self) -> pd.DataFrame:
        """One verdict per item: the commonest answer, then the latest. UNSURE yields to any."""
        votes = self.current.groupby(["row", "code"])["row"].transform("size")
        strength = votes.where(self.current["code"] != UNSURE_CODE, 0)
        ordered = self.current.loc[strength.sort_values(kind="stable").index]
        return ordered.drop_duplicates("row", keep="last").sort_index()

    @cached_property
    def answers(self) -> IntArray:
        answers = np.full(len(self.split), NO_ANSWER)
        answers[self.decided["row"].to_numpy()] = self.decided["code"].to_numpy()
        return answers
