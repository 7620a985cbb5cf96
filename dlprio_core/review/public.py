"""The public face of a queue."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dlprio_core.core.errors import DlprioError
from dlprio_core.review.audits.estimates import Estimates
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.names import known_name
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.queues.tables import COLUMNS, ranking_table, with_inputs
from dlprio_core.review.recording import record
from dlprio_core.review.storage.store import Store


@dataclass(frozen=True)
class Estimate:
    """Finds so far. `remaining`, with its 95% interval, is None until there are audit verdicts."""

    found: int
    remaining: float | None = None
    low: float | None = None
    high: float | None = None


def _checked(store: Store, annotator: object) -> str:
    if not isinstance(annotator, str) or not annotator.strip():
        raise DlprioError(f"The annotator is {annotator!r}, but must be a name.")
    return known_name(store, annotator)


class Queue:
    """Items in the order in which they deserve a look. Get one from `Project.queue`."""

    def __init__(self, queue: Callable[[], ReviewQueue]) -> None:
        self._queue = queue

    def ranking(self) -> pd.DataFrame:
        """Return the unreviewed items, most suspicious first, given every verdict so far."""
        queue = self._queue()
        rows, fit = queue.ranked()
        return with_inputs(queue, ranking_table(queue, rows, fit.ranking), rows)

    def next_batch(self, annotator: str) -> pd.DataFrame:
        """Return what is left of the annotator's batch, else a new one. Empty if none waits."""
        queue = self._queue()
        batches = RankedBatches(queue)
        batch = batches.held_batch(annotator := _checked(batches.store, annotator))
        if batch is None or batch.state != "open" or batches.unanswered(batch).empty:
            batch = batches.open_batch(annotator, replacing=batch)
        if batch is None:
            return pd.DataFrame(columns=[*COLUMNS, "input"]).astype({"score": np.float64})
        queue.store.touch_batch(batch.uid)
        items = batches.unanswered(batch).reset_index(drop=True)
        rows = items["row"].to_numpy()
        items["id"] = pd.Series(queue.verdicts().split.ids[rows], dtype=object)
        return with_inputs(queue, items[COLUMNS].astype({"score": np.float64}), rows)

    def record(self, answers: Mapping[str, object], annotator: str) -> None:
        """Store what each item is: a class name, UNUSABLE, AMBIGUOUS or UNSURE. All or nothing.

        For a regression, the accepted values or WRONG take the place of a class name.
        """
        if not hasattr(answers, "items"):
            raise DlprioError("`record` takes a dict from each item's id to its answer.")
        queue = self._queue()
        record(queue.signals, queue.store, queue.split, answers, _checked(queue.store, annotator))

    def estimate(self) -> Estimate:
        """Return the finds confirmed, and those that the audits say are still to be found."""
        queue = self._queue()
        if not queue.kind.find:
            raise DlprioError("The labels queue searches for nothing. See `learning_curve()`.")
        found, rest = int(queue.history()["find"].sum()), Estimates(queue).remaining()
        return Estimate(found, rest.value, rest.low, rest.high) if rest else Estimate(found)
