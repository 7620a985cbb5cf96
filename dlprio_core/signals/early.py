"""Outputs for the part of a large split that is scanned so far, so that review can start."""

import time
from contextlib import suppress
from typing import Any

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.signals import stand_in
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.outputs import OUTPUTS, Outputs, teacher_of
from dlprio_core.signals.store import Signal, SignalStore

FIRST_SECONDS = 55.0
"""Into a scan. From then on, the wait for the next early outputs doubles."""
FEWEST_ITEMS, MOST_ITEMS = 100, 20_000
NAME = "_early"
"""In the outputs' unfinished entry: a row's number, and then its scores."""


def early_outputs(signals: SignalStore, split: str) -> Outputs | None:
    """Return the latest early outputs, in which only the scanned items are `sound`."""
    with suppress(OSError, ValueError, EOFError):  # there are none, or they are damaged
        saved = np.load(signals.entry(OUTPUTS, split).folder / f"{NAME}.npy")
        rows, count = saved[:, 0].astype(np.int64), len(signals.dataset.split(split))
        scores, sound = np.zeros((count, saved.shape[1] - 1), np.float32), np.zeros(count, bool)
        scores[rows], sound[rows] = saved[:, 1:], True
        return Outputs(signals.dataset, scores, sound)
    return None


def _spread(rows: IntArray) -> IntArray:
    return rows[:: 1 + len(rows) // MOST_ITEMS]


def _of_model(signals: SignalStore, split: str, rows: IntArray) -> FloatArray:
    outputs = signals.entry(OUTPUTS, split).get("outputs")[rows]
    return signals.dataset.task.output_form(outputs).scores(outputs)


def _of_stand_in(signals: SignalStore, split: str, rows: IntArray) -> FloatArray | None:
    """Fit the stand-in on the items that are embedded so far; None if too few have labels."""
    dataset, teacher = signals.dataset, teacher_of(signals.dataset, split)
    if not stand_in.STAND_IN_SLOT.of(dataset.task.plugin) or not teacher:
        return None
    own = known = signals.entry(EMBEDDINGS, split).get("vectors")[rows]
    labels = dataset.source_labels(split).take(rows)
    if teacher != split:
        if (embedded := signals.lookup(EMBEDDINGS, teacher)) is None:
            return None
        taught = _spread(np.flatnonzero(dataset.labels(teacher).present))
        known, labels = embedded[taught], dataset.source_labels(teacher).take(taught)
    if labels.present.sum() < FEWEST_ITEMS:
        return None
    vectors, queries = stand_in.projected(known, None if teacher == split else own)
    return stand_in.scores(signals, labels, vectors, queries)


class EarlyPublisher:
    """Watches a scan as its store's `on_rows`, and saves early outputs now and then."""

    def __init__(self, signals: SignalStore) -> None:
        self.signals, self.started = signals, time.monotonic()
        self.due: dict[str, float] = {}

    def __call__(self, signal: Signal[Any], split: str, filled: BoolArray) -> None:
        signals, elapsed = self.signals, time.monotonic() - self.started
        runs_model = signals.dataset.runs_model(split)
        source: Signal[Any] = OUTPUTS if runs_model else EMBEDDINGS
        if signal is not source or elapsed < self.due.get(split, FIRST_SECONDS):
            return
        rows = _spread(np.flatnonzero(filled))
        if not signals.dataset.task.has_loss:  # by which the early ranking goes
            return
        if len(rows) < FEWEST_ITEMS or filled.all() or signals.obstacle(OUTPUTS, split):
            return
        self.due[split] = 2 * elapsed
        scores = (_of_model if runs_model else _of_stand_in)(signals, split, rows)
        if scores is not None:
            sound = np.isfinite(scores).all(axis=1)
            signals.entry(OUTPUTS, split).put(**{NAME: np.column_stack([rows, scores])[sound]})
