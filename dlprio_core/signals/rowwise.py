"""Signals whose rows each depend on one input alone, so that any process can compute any rows."""

import os
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from dlprio_core.core.arrays import Arrays, IntArray, chunks
from dlprio_core.signals.cache import Entry, Results
from dlprio_core.signals.store import Signal, SignalStore, Value

MOST_READERS = 8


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


class RowWise(Signal[Value]):
    step: str
    """How progress names the work, with {} for the split."""

    @abstractmethod
    def work(self, signals: SignalStore, split: str) -> Work:
        """Return how to compute any rows. It may use only the signals that are there already."""

    def spreads(self, signals: SignalStore) -> bool:
        """Return whether the work may go to a cluster."""
        return True

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        work = self.work(signals, split)
        results: Results = work.results
        if signals.cluster and self.spreads(signals):
            results = partial(signals.cluster.results, signals, self, split, work.size)
        report = partial(signals.progress, self.step.format(split))
        entry.fill(signals.dataset.split(split).hashes, results, report)
