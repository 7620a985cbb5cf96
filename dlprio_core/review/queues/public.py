"""The public face of a queue."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dlprio_core.core.answers import Answer
from dlprio_core.core.errors import DlprioError
from dlprio_core.review.audits.estimates import Estimates
from dlprio_core.review.queues.ranked import Desk

COLUMNS = ["id", "score", "predicted", "label", "suggested", "reason"]


@dataclass(frozen=True)
class Estimate:
    """Finds so far. `remaining`, with its 95% interval, is None until there are audit verdicts."""

    found: int
    remaining: float | None = None
    low: float | None = None
    high: float | None = None


def _checked(annotator: object) -> str:
    if not isinstance(annotator, str) or not annotator.strip():
        raise DlprioError(f"The annotator is {annotator!r}, but must be a name.")
    return annotator


class Queue:
    """Items in the order in which they deserve a look. Get one from `Project.queue`."""

    def __init__(self, desk: Callable[[], Desk]) -> None:
        self._desk = desk

    def ranking(self) -> pd.DataFrame:
        """The unreviewed items, most suspicious first, given every verdict recorded so far."""
        desk = self._desk()
        rows, fit = desk.ranked()
        return desk.table(rows, fit.ranking)

    def next_batch(self, annotator: str) -> pd.DataFrame:
        """What is left of the annotator's batch, else a new one. Empty when nothing waits."""
        desk = self._desk()
        batch = desk.held_batch(_checked(annotator))
        if batch is None or batch.state != "open" or desk.unanswered(batch).empty:
            batch = desk.open_batch(annotator, replacing=batch)
        if batch is None:
            return pd.DataFrame(columns=COLUMNS).astype({"score": np.float64})
        desk.store.touch_batch(batch.uid)
        items = desk.unanswered(batch).reset_index(drop=True)
        items["id"] = pd.Series(desk.ledger().split.ids[items["row"].to_numpy()], dtype=object)
        return items[COLUMNS].astype({"score": np.float64})

    def record(self, answers: Mapping[str, Answer], annotator: str) -> None:
        """Store what each item is: a class name, UNUSABLE, AMBIGUOUS or UNSURE. All or nothing.

        For a regression, the accepted values or WRONG take the place of a class name.
        """
        if not hasattr(answers, "items"):
            raise DlprioError("`record` takes a dict from each item's id to its answer.")
        self._desk().record(answers, _checked(annotator))

    def estimate(self) -> Estimate:
        """The finds confirmed, and those that the audits say are still to be found."""
        desk = self._desk()
        found, rest = int(desk.history()["find"].sum()), Estimates(desk).remaining()
        return Estimate(found, rest.value, rest.low, rest.high) if rest else Estimate(found)
