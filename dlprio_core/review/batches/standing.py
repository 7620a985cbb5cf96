"""What has become of a batch while a grid shows it."""

from typing import Any

from dlprio_core.review.batches.leases import ENDINGS, holds, why_ended
from dlprio_core.review.storage.store import Batch, Store

LEFT_ELSEWHERE = "This batch has been finished or replaced in another window."


def of_lease(store: Store, batch: Batch, minutes: float) -> dict[str, Any]:
    """Return why the batch has `ended`, if it has; and whether it has `lapsed`, but not ended."""
    if batch.state == "open":
        return {"ended": None, "lapsed": not holds(batch, minutes)}
    return {"ended": why_ended(store, batch) or LEFT_ELSEWHERE, "lapsed": False}


def of_revisit(store: Store, batch: Batch, since: int) -> dict[str, Any]:
    """Return the same for a revisit, which needs no lease and ends only with a withdrawal."""
    query = "SELECT 1 FROM actions WHERE withdraws = ? AND seq > ?"
    withdrawn = store.rows(query, batch.annotator, since)
    return {"ended": ENDINGS["withdrawal"] if withdrawn else None, "lapsed": False}
