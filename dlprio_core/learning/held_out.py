"""The pool's items on which a model can fairly be judged."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels
from dlprio_core.review.audits.exposure import copied_from_train
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore
from dlprio_core.simulation.truth import answers_in

FEWEST = 2


@dataclass(frozen=True)
class HeldOut:
    rows: IntArray
    labels: Labels
    leaks: int
    """How many were left out as near-copies of training items."""


def held_out(signals: SignalStore, store: Store, truth: Path | None) -> HeldOut:
    """Choose items by the pool's labels, or a file's. Never by verdicts, which a ranking chose."""
    dataset = signals.dataset
    labels = answers_in(truth, dataset, "pool").labels if truth else dataset.labels("pool")
    rows = np.flatnonzero(labels.present)
    if len(rows) < FEWEST:
        raise DlprioError(
            "The pool has too few labels to measure a repair on. Give it labels, or give a truth "
            "file. Verdicts cannot serve, because a ranking chose their items."
        )
    leaked = copied_from_train(signals, store)[rows]
    kept = ~leaked & signals.get(OUTPUTS, "pool").sound[rows]
    if kept.sum() < FEWEST:
        raise DlprioError("The pool's labelled items are copies of training items. Give new ones.")
    return HeldOut(rows[kept], labels.take(rows[kept]), int(leaked.sum()))
