"""Simulated review with audits, through the product's own desk and store."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dlprio_core.core.arrays import IntArray
from dlprio_core.ranking.fitting import Fit
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.storage.store import Store


class RecordedDesk(ReviewQueue):
    """Ranks its nth batch by `fits[n]`. Beyond those it refits, and records the fit."""

    fits: list[Fit]

    def ranked(self) -> tuple[IntArray, Fit]:
        number = len(self.store.batches(self.queue, self.split))
        if number == len(self.fits):
            self.fits.append(super().ranked()[1])
        fit = self.fits[number]
        rows = np.flatnonzero(self.waiting())
        return rows[np.argsort(-fit.ranking.scores[rows], kind="stable")], fit


@contextmanager
def fresh_desk(
    live: ReviewQueue, seed: int, fits: list[Fit] | None = None
) -> Iterator[RecordedDesk]:
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(Path(scratch))
        queue = RecordedDesk(live.signals, store, live.name, live.split, live.ranker)
        queue.audit_seed, queue.fits = seed, [] if fits is None else fits
        yield queue


def review(queue: ReviewQueue, answers: IntArray, batches: int) -> Iterator[int]:
    """Answer batch after batch from the truth, and yield how many are done."""
    batch, classes = None, queue.dataset.classes
    for done in range(1, batches + 1):
        if (batch := RankedBatches(queue).open_batch("simulation", batch)) is None:
            return
        items = queue.items(batch)
        said = (from_code(code, classes) for code in answers[items["row"].to_numpy()].tolist())
        queue.record(dict(zip(items["item_id"], said, strict=True)), "simulation", "simulated")
        yield done
