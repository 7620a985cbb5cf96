"""The items on which two models can fairly be compared."""

from dataclasses import dataclass, replace

import numpy as np

from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.core.labels import Labels
from dlprio_core.review.audits import exposure, versions
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore

FEWEST = 2


@dataclass(frozen=True)
class HeldOut:
    split: str
    labels: Labels
    """For the whole split. Only the held-out items have one."""
    about: str
    leaks: int = 0
    """How many were left out as copies of training items."""

    @property
    def rows(self) -> IntArray:
        return np.flatnonzero(self.labels.present)

    def without(self, copies: BoolArray) -> "HeldOut":
        leaks = self.leaks + int((copies & self.labels.present).sum())
        return replace(self, labels=self.labels.only(~copies), leaks=leaks)


def in_pool(signals: SignalStore, store: Store, labels: Labels, about: str) -> HeldOut:
    """Keep those of the pool's labels that the project's model cannot have learnt."""
    unseen = ~exposure.learnable(signals.dataset, store, versions.own(signals))
    if signals.dataset.runs_model("pool"):
        unseen &= signals.get(OUTPUTS, "pool").sound
    held = HeldOut("pool", labels.only(unseen), about)
    return held.without(exposure.copied_from_train(signals, store))
