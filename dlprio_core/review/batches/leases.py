"""Who holds which items, so that none gets more opinions than were asked for."""

import time
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import IntArray
from dlprio_core.data.split import Split
from dlprio_core.review.storage.store import Action, Batch, Store, new_uid
from dlprio_core.review.verdicts import SplitVerdicts

ENDINGS = {
    "lapse": "Your batch was idle for too long, and others have been given its items.",
    "return": "An engineer has returned your batch to the queue.",
    "withdrawal": "An engineer has withdrawn your verdicts, and returned your batch to the queue.",
    "reclassing": "An engineer has changed the classes, which ends every open batch.",
}
"""The kinds of action that take a batch from its owner, and what the owner is told."""
LEFT_ELSEWHERE = "This batch has been finished or replaced in another window."


def served_items(store: Store, split: Split, batch: Batch) -> pd.DataFrame:
    """Return a batch as it was served, with each item's `row`. Items that have gone are omitted."""
    served = store.served(batch.uid)
    rows = split.locate(served["item_id"], served["input_hash"])
    return served.assign(row=rows)[rows >= 0]


def holds(batch: Batch, minutes: float) -> bool:
    return batch.state == "open" and time.time() - batch.touched_at < 60 * minutes


def _end(store: Store, batch: Batch, kind: str) -> None:
    """Close the batch. If it was being answered, log why, in nobody's name."""
    if batch.state == "open":
        store.append(Action(new_uid(), kind, "", batch=batch.uid))
    store.touch_batch(batch.uid, "closed")


def end_batches(store: Store, annotator: str, kind: str) -> None:
    """Take all of an annotator's batches from them, for one of the ENDINGS."""
    with store.transaction():
        for batch in store.open_batches():
            if batch.annotator == annotator:
                _end(store, batch, kind)
        store.write("UPDATE batches SET state = 'closed' WHERE annotator = ?", annotator)


def end_every_batch(store: Store, kind: str) -> None:
    with store.transaction():
        for batch in store.open_batches():
            _end(store, batch, kind)


def why_ended(store: Store, batch: Batch) -> str | None:
    """Return what to tell the owner of a batch that was taken from them; else None."""
    kinds = store.rows("SELECT DISTINCT kind FROM actions WHERE batch = ?", batch.uid)
    return next((ENDINGS[kind] for (kind,) in kinds if kind in ENDINGS), None)


def lease_standing(store: Store, batch: Batch, minutes: float) -> dict[str, Any]:
    """Return why the batch has `ended`, if it has; and whether it has `lapsed`, but not ended."""
    if batch.state == "open":
        return {"ended": None, "lapsed": not holds(batch, minutes)}
    return {"ended": why_ended(store, batch) or LEFT_ELSEWHERE, "lapsed": False}


def revisit_standing(store: Store, batch: Batch, since: int) -> dict[str, Any]:
    """Return the same for a revisit, which needs no lease and ends only with a withdrawal."""
    query = "SELECT 1 FROM actions WHERE withdraws = ? AND seq > ?"
    withdrawn = store.rows(query, batch.annotator, since)
    return {"ended": ENDINGS["withdrawal"] if withdrawn else None, "lapsed": False}


def open_batch_of(store: Store, split: Split, queue: str, annotator: str) -> Batch | None:
    """Return an annotator's latest open batch, unless all of its items have gone."""
    batches = store.batches(queue, split.name)
    held = [b for b in batches if b.annotator == annotator and b.state == "open"]
    return held[-1] if held and len(served_items(store, split, held[-1])) else None


def new_batch(queue: str, split: str, annotator: str, method: str, model: str = "") -> Batch:
    """Return a batch that opens now, and is yet to be stored."""
    now = time.time()
    return Batch(new_uid(), queue, split, annotator, method, method, 0, model, "", now, now, "open")


def serve_unranked(store: Store, batch: Batch, items: pd.DataFrame) -> Batch:
    """Store a batch that no ranker chose, and that so has neither scores nor an audit."""
    store.add_batch(batch, items.assign(score=0.0, draw_probability=1.0, audit=False, chance=0.0))
    return batch


class Leases:
    """One queue's batches, for an annotator who takes a new one. Use it inside a transaction."""

    def __init__(
        self,
        store: Store,
        verdicts: SplitVerdicts,
        batches: list[Batch],
        annotator: str,
        minutes: float,
    ) -> None:
        self.store = store
        self.leased: IntArray = np.zeros(0, np.int64)
        """The rows on which others still owe an opinion; once for each of them."""
        self._lapsed: dict[Batch, IntArray] = {}
        for batch in (batch for batch in batches if batch.state != "closed"):
            if batch.annotator == annotator:
                store.touch_batch(batch.uid, "closed")
                continue
            rows = served_items(store, verdicts.split, batch)["row"].to_numpy()
            rows = rows[~verdicts.answered_by(batch.annotator, rows)]
            if holds(batch, minutes):
                self.leased = np.r_[self.leased, rows]
            else:
                self._lapsed[batch] = rows

    def take(self, rows: IntArray) -> None:
        """Take these rows, ending any lapsed batch that holds some. Until then it can resume."""
        for batch, held in self._lapsed.items():
            if np.isin(held, rows).any():
                _end(self.store, batch, "lapse")
