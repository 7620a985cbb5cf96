"""Simulated review with audits, through the product's own queue and store."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dlprio_core.core.answers import Answers, Said
from dlprio_core.core.arrays import IntArray
from dlprio_core.core.labels import Labels
from dlprio_core.ranking.fitting import Fit
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.recording import record
from dlprio_core.review.storage.store import Store
from dlprio_core.tasks.classification.labels import ClassLabels


def as_answers(codes: IntArray, given: Labels) -> Answers:
    """Make answers from codes: a class's index, or a negative `Said`.

    Where there are no classes, 0 says that the given label is right.
    """
    labels = ClassLabels.of(codes, given.classes) if given.classes else given.only(codes == 0)
    return Answers(np.minimum(codes, Said.LABEL), labels)


def answer_rows(
    queue: ReviewQueue, rows: IntArray, codes: IntArray, annotator: str = "simulation"
) -> None:
    """Record a simulated verdict on each row."""
    ids = queue.dataset.split(queue.split).ids[rows]
    said = as_answers(codes, queue.given().take(rows)).as_given()
    by_id = dict(zip(ids, said, strict=True))
    record(queue.signals, queue.store, queue.split, by_id, annotator, "simulated")


class RecordedQueue(ReviewQueue):
    """Ranks its nth batch by `fits[n]`. Beyond those it refits, and records the fit."""

    fits: list[Fit]

    def ranked(self) -> tuple[IntArray, Fit]:
        number = len(self.store.batches(self.name, self.split))
        if number == len(self.fits):
            self.fits.append(super().ranked()[1])
        fit = self.fits[number]
        rows = np.flatnonzero(self.waiting())
        return rows[np.argsort(-fit.ranking.scores[rows], kind="stable")], fit


@contextmanager
def fresh_queue(
    live: ReviewQueue, seed: int, fits: list[Fit] | None = None
) -> Iterator[RecordedQueue]:
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(Path(scratch))
        queue = RecordedQueue(live.signals, store, live.split, live.ranker)
        queue.audit_seed, queue.fits = seed, [] if fits is None else fits
        yield queue


def review(
    queue: ReviewQueue, answers: IntArray, batches: int, audited: bool = True
) -> Iterator[int]:
    """Answer batch after batch from the truth, and yield how many are done."""
    source, batch = RankedBatches(queue), None
    for done in range(1, batches + 1):
        if (batch := source.open_batch("simulation", batch, share=None if audited else 0)) is None:
            return
        rows = source.items(batch)["row"].to_numpy()
        answer_rows(queue, rows, answers[rows])
        yield done
