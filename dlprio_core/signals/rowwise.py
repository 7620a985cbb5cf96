"""Signals whose rows each depend on one input alone, so that any process can compute any rows."""

import math
import os
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dlprio_core.core.arrays import Arrays, BoolArray, IntArray, chunks
from dlprio_core.data.split import Split
from dlprio_core.signals.cache import Entry, Results
from dlprio_core.signals.store import Signal, SignalStore, Value

MOST_READERS = 8
RUN = 256
"""So many neighbouring rows are computed in a row, since they are quicker to read and write."""


@dataclass(frozen=True)
class Work:
    """`run` takes `size` rows, and what `read` made of them. Other threads read ahead of it."""

    run: Callable[[IntArray, Any], Arrays]
    size: int
    read: Callable[[IntArray], Any] = lambda rows: None

    def results(self, rows: IntArray) -> Generator[tuple[IntArray, Arrays], None, None]:
        readers = max(1, min(MOST_READERS, _threads() // 2))
        ahead: deque[tuple[IntArray, Future[Any]]] = deque()

        def oldest() -> tuple[IntArray, Arrays]:
            part, reading = ahead.popleft()
            return part, self.run(part, reading.result())

        executor = ThreadPoolExecutor(readers)
        try:
            for part in chunks(rows, self.size):
                ahead.append((part, executor.submit(self.read, part)))
                if len(ahead) > readers + 1:
                    yield oldest()
            while ahead:
                yield oldest()
        finally:
            executor.shutdown(cancel_futures=True)


def _threads() -> int:
    budget = os.environ.get("OMP_NUM_THREADS", "")
    return int(budget) if budget.isdecimal() else os.cpu_count() or 1


def _from_all_over(rows: IntArray, batch_size: int) -> IntArray:
    """Shuffle runs of whole batches, so that a half-done scan is no slice of a sorted source."""
    run = batch_size * math.ceil(RUN / batch_size)
    whole, rest = np.split(rows, [len(rows) // run * run])
    return np.r_[np.random.default_rng(0).permutation(whole.reshape(-1, run)).ravel(), rest]


def fill_rows(
    entry: Entry, data: Split, rows: IntArray, results: Results, report: Callable[[int, int], None]
) -> None:
    """Fill an entry for only some rows of a split, in rising order. It keeps them as `rows`."""

    def by_place(places: IntArray) -> Generator[tuple[IntArray, Arrays], None, None]:
        with closing(results(rows[places])) as stream:
            yield from ((np.searchsorted(rows, part), values) for part, values in stream)

    entry.fill(data.hashes[rows], by_place, lambda filled: report(int(filled.sum()), len(rows)))
    entry.put(rows=rows)


class RowWise(Signal[Value]):
    step: str
    """How progress names the work, with {} for the split."""

    @abstractmethod
    def work(self, signals: SignalStore, split: str) -> Work:
        """Return how to compute any rows. It may use only the signals that are there already."""

    def only_rows(self, signals: SignalStore, split: str) -> IntArray | None:
        """Return the rows that are worth the work, in rising order; None for all."""
        return None

    def spreads(self, signals: SignalStore) -> bool:
        """Return whether the work may go to a cluster."""
        return True

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        work, data = self.work(signals, split), signals.dataset.split(split)
        results: Results = work.results
        if signals.cluster and self.spreads(signals):
            results = partial(signals.cluster.results, signals, self, split, work.size)
        progress = partial(signals.progress, self.step.format(split))
        if (rows := self.only_rows(signals, split)) is not None:
            fill_rows(entry, data, rows, results, progress)
            return

        def report(filled: BoolArray) -> None:
            progress(int(np.count_nonzero(filled)), len(filled))
            if signals.on_rows:
                signals.on_rows(self, split, filled)

        entry.fill(data.hashes, lambda rows: results(_from_all_over(rows, work.size)), report)
