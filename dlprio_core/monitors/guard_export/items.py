"""Which of a project's items a guard may be built from and calibrated on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.identity.evidence import of_rows
from dlprio_core.monitors.guard.budget import MOST_REJECTED, fewest_for, presumed_failures
from dlprio_core.monitors.guard.limits import sureness
from dlprio_core.monitors.guard.saved import Shortfall
from dlprio_core.monitors.matching import matching_of
from dlprio_core.review.audits import draws, exposure
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.outputs import OUTPUTS, uses_stand_in
from dlprio_core.signals.store import SignalStore

MOST_ITEMS = 50_000
MOST_PICKED = 0.005
"""The share of the pool that review may take away before the rest is easier than new data."""


@dataclass(frozen=True)
class GuardItems:
    rows: dict[str, IntArray]
    """By split. The boxes are built on the first, and the limits are set on the last."""
    failures: dict[str, IntArray]
    """The known ones. Where `rows` are a sample of their split, these are an equal one."""
    shortfall: Shortfall

    @property
    def split(self) -> str:
        """The split on which the limits are set."""
        return list(self.rows)[-1]

    def is_fresh(self, split: str) -> bool:
        return split == "pool" and self.shortfall != "learnt pool"


def _presumed_failures(signals: SignalStore, store: Store, rows: IntArray) -> BoolArray:
    """Mark those of the pool's rows that stand for the failures which train leads one to expect."""
    known, failed = matching_of(signals.dataset).outcomes(signals, store, "train", None)
    train, pool = (signals.get(OUTPUTS, split) for split in ("train", "pool"))
    taught = np.flatnonzero(known & train.sound)[:MOST_ITEMS]
    odds = sureness(pool.scores[rows]), sureness(train.scores[taught])
    return presumed_failures(*odds, failed[taught])


def _repeated(dataset: Dataset, split: str) -> BoolArray:
    """Mark each input after its first appearance: a copy would vouch for its twin."""
    hashes = dataset.split(split).hashes
    return np.asarray(hashes.duplicated() & (hashes != ""))


def _same_outputs(train: FloatArray, pool: FloatArray) -> BoolArray:
    """Mark the pool's items whose outputs are a training item's, where that is no coincidence."""
    known = pd.Index(of_rows(train))
    if known.duplicated().mean() > 0.1:
        return np.zeros(len(pool), bool)
    return np.asarray(pd.Index(of_rows(pool)).isin(known))


def _learnt(signals: SignalStore, store: Store, splits: list[str]) -> BoolArray:
    """Mark the pool's items that the model may have been trained on."""
    learnt = exposure.learnable(signals.dataset, store, exposure.meet_own(signals, store))
    learnt = learnt | exposure.copied_from_train(signals, store)
    if "train" in splits and not signals.dataset.split("pool").inputs:
        learnt |= _same_outputs(*(signals.get(OUTPUTS, s).scores for s in splits))
    return learnt


def _is_picked_over(dataset: Dataset, store: Store, learnt: BoolArray) -> bool:
    """Return whether reviewed items have been learnt, or taken out of the pool.

    Review picks the doubtful ones, so what it leaves would set a threshold too high.
    """
    pool, verdicts = dataset.split("pool"), SplitVerdicts.read(dataset, store, "pool")
    frames = draws.load(store, FAILURES.name, pool)
    remaining = max((members.sum() / max(frame.size, 1) for _, frame, members in frames), default=0)
    gone = verdicts.detached["item_id"].nunique() * remaining
    return bool(learnt[verdicts.current["row"].unique()].sum() + gone > MOST_PICKED * len(pool))


def guard_items(signals: SignalStore, store: Store, tolerance: float | None) -> GuardItems:
    """Return the items that are not known to be failures.

    Failures that nobody knows of stay among them. That errs on the safe side, since a guard flags
    them more often than the rest.
    """
    dataset = signals.dataset
    splits = [name for name in dataset.split_names if not uses_stand_in(dataset, name)]
    if not splits:
        raise DlprioError("A guard needs a project with a model, or with its outputs.")
    rows, failures, picked_over = {}, {}, False
    for split in splits:
        known, failed = matching_of(dataset).outcomes(signals, store, split, tolerance)
        unfit = _repeated(dataset, split) | ~signals.get(OUTPUTS, split).sound
        if split == "pool":
            learnt = _learnt(signals, store, splits)
            unfit |= learnt
            picked_over = _is_picked_over(dataset, store, learnt)
        drawn = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(~unfit))[:MOST_ITEMS])
        chosen, failures[split] = drawn[~failed[drawn]], drawn[failed[drawn]]
        # Once review has begun, the failures that it has left are rarer than train would suggest.
        if "train" in rows and len(chosen) and dataset.task.gives_class_logits and not known.any():
            chosen = chosen[~_presumed_failures(signals, store, chosen)]
        if len(chosen):
            rows[split] = chosen
    if not rows:
        raise DlprioError(
            "A guard is calibrated on correct predictions, but every item is a known failure or "
            "has been learnt. Check the labels and the order of the classes, or add a pool."
        )
    return GuardItems(rows, failures, _shortfall(rows, picked_over))


def _shortfall(rows: dict[str, IntArray], picked_over: bool) -> Shortfall:
    if picked_over:
        return "learnt pool"
    if "pool" not in rows:
        return "no pool"
    return "small pool" if len(rows["pool"]) < fewest_for(MOST_REJECTED) else ""
