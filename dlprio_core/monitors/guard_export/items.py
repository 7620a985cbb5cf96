"""Which of a project's items a guard may be built from and calibrated on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.data.identity.evidence import of_rows
from dlprio_core.monitors.guard.budget import MOST_REJECTED, fewest_for, presumed_failures
from dlprio_core.monitors.guard.limits import sureness
from dlprio_core.monitors.guard.saved import Shortfall
from dlprio_core.ranking.contract import AMBIGUOUS_CODE, is_open
from dlprio_core.review.audits import draws, exposure
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import Ledger
from dlprio_core.signals.outputs import uses_probe
from dlprio_core.signals.workspace import Workspace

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

    def is_fresh(self, split: str) -> bool:
        return split == "pool" and self.shortfall != "learnt pool"


def _outcomes(
    workspace: Workspace, store: Store, split: str, tolerance: float
) -> tuple[BoolArray, BoolArray]:
    """Mark the items whose truth is known; and the failures and unusable ones among them."""
    labels = workspace.labels(split)
    if workspace.regression:
        values, wanted = workspace.signal("outputs", split)["predictions"], workspace.wanted(split)
        errors = np.sqrt(np.square(values - wanted.reshape(len(values), -1)).mean(axis=1))
        return labels >= 0, (labels >= 0) & (errors > tolerance)
    answers = Ledger.read(workspace, store, split).answers
    undecided = is_open(answers) | (answers == AMBIGUOUS_CODE)
    known = ~undecided | (labels >= 0)
    return known, known & (np.where(undecided, labels, answers) != workspace.predicted(split))


def _presumed_failures(workspace: Workspace, store: Store, rows: IntArray) -> BoolArray:
    """Mark those of the pool's rows that stand for the failures which train leads one to expect."""
    known, failed = _outcomes(workspace, store, "train", 0)
    train, pool = (workspace.signal("outputs", split) for split in ("train", "pool"))
    taught = np.flatnonzero(known & ~np.asarray(train.get("broken", False)))[:MOST_ITEMS]
    odds = sureness(pool["logits"][rows]), sureness(train["logits"][taught])
    return presumed_failures(*odds, failed[taught])


def _repeated(workspace: Workspace, split: str) -> BoolArray:
    """Mark each input after its first appearance: a copy would vouch for its twin."""
    hashes = workspace.split(split).hashes
    return np.asarray(hashes.duplicated() & (hashes != ""))


def _same_outputs(train: FloatArray, pool: FloatArray) -> BoolArray:
    """Mark the pool's items whose outputs are a training item's, where that is no coincidence."""
    known = pd.Index(of_rows(train))
    if known.duplicated().mean() > 0.1:
        return np.zeros(len(pool), bool)
    return np.asarray(pd.Index(of_rows(pool)).isin(known))


def _learnt(workspace: Workspace, store: Store, splits: list[str]) -> BoolArray:
    """Mark the pool's items that the model may have been trained on."""
    learnt = exposure.learnable(workspace, store, exposure.meet_own(workspace, store))
    learnt = learnt | exposure.copied_from_train(workspace, store)
    if "train" in splits and not workspace.split("pool").inputs:
        learnt |= _same_outputs(*(workspace.signal("outputs", s)[workspace.scores] for s in splits))
    return learnt


def _is_picked_over(workspace: Workspace, store: Store, learnt: BoolArray) -> bool:
    """Return whether reviewed items have been learnt, or taken out of the pool.

    Review picks the doubtful ones, so what it leaves would set a threshold too high.
    """
    pool, ledger = workspace.split("pool"), Ledger.read(workspace, store, "pool")
    frames = draws.load(store, "failures", pool)
    remaining = max((members.sum() / max(frame.size, 1) for _, frame, members in frames), default=0)
    gone = ledger.detached["item_id"].nunique() * remaining
    return bool(learnt[ledger.current["row"].unique()].sum() + gone > MOST_PICKED * len(pool))


def guard_items(workspace: Workspace, store: Store, tolerance: float) -> GuardItems:
    """Return the items that are not known to be failures. `tolerance` is a regression's.

    Failures that nobody knows of stay among them. That errs on the safe side, since a guard flags
    them more often than the rest.
    """
    splits = [name for name in workspace.split_names if not uses_probe(workspace, name)]
    if not splits:
        raise DlprioError("A guard needs a project with a model, or with its outputs.")
    rows, failures, picked_over = {}, {}, False
    for split in splits:
        known, failed = _outcomes(workspace, store, split, tolerance)
        broken = workspace.signal("outputs", split).get("broken", False)
        unfit = _repeated(workspace, split) | broken
        if split == "pool":
            learnt = _learnt(workspace, store, splits)
            unfit, picked_over = unfit | learnt, _is_picked_over(workspace, store, learnt)
        drawn = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(~unfit))[:MOST_ITEMS])
        chosen, failures[split] = drawn[~failed[drawn]], drawn[failed[drawn]]
        # Once review has begun, the failures that it has left are rarer than train would suggest.
        if "train" in rows and len(chosen) and not (workspace.regression or known.any()):
            chosen = chosen[~_presumed_failures(workspace, store, chosen)]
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
