"""Which of the pool's items a scan has added."""

import numpy as np

from dlprio_core.core.arrays import BoolArray, places_of_rows
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.split import Split
from dlprio_core.review import selections
from dlprio_core.review.storage.store import Store

FACT = "arrivals"
"""The keys of two sets: the pool at the `last` scan, and the pool `before` the new items came."""
FEWEST, FEW = 20, 100
"""Later items join the new ones while they are fewer than the first, or those than the second."""


def audited_items(store: Store, pool: Split) -> BoolArray:
    """Mark the items that were in the pool at its latest audit."""
    found = store.rows(
        "SELECT fingerprints FROM draws JOIN populations ON key = population JOIN batches "
        "ON uid = batch WHERE split = 'pool' ORDER BY draws.rowid DESC LIMIT 1"
    )
    if not found:
        return np.zeros(len(pool), bool)
    return places_of_rows(pool.rows_of(np.frombuffer(found[0][0], "<i8")), len(pool)) >= 0


def note_scan(dataset: Dataset, store: Store) -> None:
    if "pool" not in dataset.split_names:
        return
    pool = dataset.split("pool")
    with store.transaction():
        noted = store.fact(FACT, {})
        # A project from before this record knows its earlier items only by their audits.
        known = (
            selections.members(store, pool, noted["last"]) if noted else audited_items(store, pool)
        )
        if noted and known.any() and (~known).sum() < FEWEST:
            return
        before = noted.get("before", "")
        joins_the_new = before and (new_items(store, pool) & known).sum() < FEW
        if known.any() and not known.all() and not joins_the_new:
            before = selections.keep(store, dataset, {"pool": np.flatnonzero(known)})
        last = selections.keep(store, dataset, {"pool": np.arange(len(pool))})
        kept = {"before": before} if known.any() else {"replaced": bool(noted)}
        store.set_fact(FACT, {"last": last, **kept})


def new_items(store: Store, pool: Split) -> BoolArray:
    """Mark the items that came last. At first that is all of them."""
    before = store.fact(FACT, {}).get("before")
    return ~selections.members(store, pool, before) if before else np.ones(len(pool), bool)
