"""Whether the pool's newest items differ from train, and from those that it had before."""

from dataclasses import dataclass, field

import numpy as np

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import NotReadyError
from dlprio_core.core.memo import Memo
from dlprio_core.data.split import Split
from dlprio_core.insights.wording import number
from dlprio_core.numerics.shift import Shift, shift
from dlprio_core.review.changes import arrivals
from dlprio_core.review.changes.arrivals import FEWEST
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.space import SOURCES, SPACE, origin, vectors_in
from dlprio_core.signals.store import SignalStore

MOST_SCORED, FEWEST_SHOWN = 20_000, 12


@dataclass(frozen=True)
class Drift:
    new: int
    is_whole_pool: bool
    shifts: dict[str, Shift] = field(repr=False)
    """By what the new items were compared with. It is empty if they are too few."""
    rows: IntArray = field(repr=False)
    """Of the items that differ most, the most different first. None do unless `differs`."""
    ids: list[str] = field(repr=False)
    """Of the same items."""

    @property
    def differs(self) -> bool:
        return any(each.differs for each in self.shifts.values())

    @property
    def headline(self) -> str:
        items = f"The {self.new:,} new items"
        if self.is_whole_pool:
            items = f"The pool's {self.new:,} items"
        if not self.shifts and self.is_whole_pool and self.new >= FEWEST:
            return f"{items} have replaced all earlier ones, so there is nothing to compare with."
        if not self.shifts:
            return f"The pool has {number(self.new, 'new items')}, too few to compare."
        if not self.differs:
            return f"{items} show no difference from {' or '.join(self.shifts)}."
        unlike = (name for name, each in self.shifts.items() if each.differs)
        return f"{items} differ from {' and from '.join(unlike)}."

    @property
    def because(self) -> str:
        if not self.differs:
            return ""
        share = max(each.share for each in self.shifts.values())
        alike = "".join(
            f" They show no difference from {n}." for n, s in self.shifts.items() if not s.differs
        )
        return f"Roughly {share:.0%} of them stand out, and a model may do worse on those.{alike}"


def _distinct(split: Split, rows: IntArray) -> IntArray:
    """Keep one of each input, since repeats would make a reference look tighter than it is."""
    return rows[~split.hashes[rows].duplicated()] if split.inputs else rows


def _sample(split: Split, rows: IntArray) -> IntArray:
    return np.sort(np.random.default_rng(0).permutation(_distinct(split, rows))[:MOST_SCORED])


def _compared(signals: SignalStore, store: Store) -> Drift | None:
    dataset, space = signals.dataset, origin(signals, "pool")
    pool, vectors = dataset.split("pool"), vectors_in(signals, space, "pool")
    if vectors is None:
        raise NotReadyError("Part of the pool's cache is missing, so it needs a scan.")
    is_new, references = arrivals.new_items(store, pool), {}
    # A model's own features differ on the items that it learnt, whatever the data.
    if "train" in dataset.split_names and space in SOURCES and origin(signals, "train") == space:
        train, known = dataset.split("train"), vectors_in(signals, space, "train")
        if known is not None and known.shape[1] == vectors.shape[1]:
            references["train"] = known[_sample(train, np.arange(len(train)))]
    audited = arrivals.audited_items(store, pool) & ~is_new
    if audited.any():
        references["the audited pool"] = vectors[_sample(pool, np.flatnonzero(audited))]
    else:
        references["the earlier pool"] = vectors[_sample(pool, np.flatnonzero(~is_new))]
    references = {name: each for name, each in references.items() if len(each) >= 2 * FEWEST}
    if not (references or store.fact(arrivals.FACT, {}).get("replaced")) or not is_new.any():
        return None
    rows = _sample(pool, np.flatnonzero(is_new))
    shifts = {
        name: shift(each, vectors[rows]) for name, each in references.items() if len(rows) >= FEWEST
    }
    unlike, chosen = [each for each in shifts.values() if each.differs], rows[:0]
    if unlike:
        count = max(FEWEST_SHOWN, round(len(rows) * max(each.share for each in unlike)))
        scores = np.max([each.scores for each in unlike], axis=0)
        chosen = rows[np.argsort(-scores, kind="stable")[:count]]
    return Drift(int(is_new.sum()), bool(is_new.all()), shifts, chosen, list(pool.ids[chosen]))


def drift(signals: SignalStore, store: Store, memo: Memo) -> Drift | None:
    """Compare the newest items. None if the pool is not scanned, or there is no reference."""
    names = signals.dataset.split_names
    if "pool" not in names or signals.lookup(SPACE, "pool") is None:
        return None
    audits = store.rows("SELECT population FROM draws ORDER BY rowid DESC LIMIT 1")
    scanned = [signals.lookup(SPACE, name) is not None for name in names]
    state = signals.dataset.splits, scanned, store.fact(arrivals.FACT), audits
    return memo.get("drift", state, lambda: _compared(signals, store))
