"""Replaying a queue against known truth, through the same batches and store as live review."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dlprio_core.core.answers import Answers
from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels
from dlprio_core.core.settings import TeamSettings
from dlprio_core.ranking.contract import Ranker
from dlprio_core.ranking.fitting import Fitter
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.recording import record
from dlprio_core.review.storage.store import Store
from dlprio_core.simulation.truth import Truth

ANNOTATOR = "simulation"
FAULT_BUDGET = 0.2
"""The share of a split that DFauLo's paper reviews."""


@dataclass(frozen=True)
class Replay:
    """One method's two orders of the same rows, and whether each row in them is a find."""

    first: BoolArray
    """By the first ranking."""
    served_rows: IntArray
    """As really served for `reviews` items, and by the last ranking from there."""
    served: BoolArray
    reviews: int


class _ReplayQueue(ReviewQueue):
    """Serves only the items whose truth is known. Its ranker sees only `truth.given`."""

    def __init__(self, live: ReviewQueue, store: Store, ranker: Ranker, truth: Truth) -> None:
        super().__init__(live.signals, store, live.split, ranker)
        self._given, self._answerable = truth.given, ~truth.answers.missing
        self.team = TeamSettings()
        self.fitter = Fitter(live.signals, live.split, ranker, self.given, store.path.parent)

    def given(self) -> Labels:
        return self._given

    def eligible(self) -> BoolArray:
        return super().eligible() & self._answerable


def replay(
    live: ReviewQueue,
    ranker: Ranker,
    truth: Truth,
    budget: int | None = None,
    annotate: Callable[[IntArray], Answers] | None = None,
) -> Replay:
    """Review batch after batch in a store that is then thrown away.

    `budget` is the number of reviews: by default as many as there are finds, and at least a fifth
    of the split for faults. `annotate` gives the answers for rows, if they are not the truth.
    """
    signals = live.signals
    with tempfile.TemporaryDirectory() as scratch:
        queue = _ReplayQueue(live, Store(Path(scratch)), ranker, truth)
        first, _ = queue.ranked()
        finds = queue.finds(truth.answers)[first]
        if not finds.any():
            raise DlprioError(
                f"By this truth, the {len(first):,} items to review hold no {queue.name}, "
                "so there is nothing to compare."
            )
        if budget is None:
            floor = 0 if queue.kind.judges_model else FAULT_BUDGET * len(first)
            budget = max(int(finds.sum()), round(floor))
        budget, served, batch = min(budget, len(first)), first[:0], None
        batches = RankedBatches(queue)
        while len(served) < budget and (batch := batches.open_batch(ANNOTATOR, batch, share=0)):
            signals.progress(f"Replaying {ranker.title}", len(served), budget)
            items = batches.items(batch)[: budget - len(served)]
            rows = items["row"].to_numpy()
            answers = (annotate or truth.answers.take)(rows).as_given()
            by_id = dict(zip(items["item_id"], answers, strict=True))
            record(signals, queue.store, queue.split, by_id, ANNOTATOR, "simulated")
            served = np.r_[served, rows]
        order = np.r_[served, queue.ranked()[0]]
        found = queue.finds(truth.answers)[order]
        return Replay(finds, order, found, len(served))
