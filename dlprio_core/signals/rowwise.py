"""Signals whose rows each depend on one input alone, so that any process can compute any rows."""

import os
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from dlprio_core.core.arrays import Arrays, IntArray, chunks
from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry, Results

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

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

        pool = ThreadPoolExecutor(readers)
        try:
            for part in chunks(rows, self.size):
                ahead.append((part, pool.submit(self.read, part)))
                if len(ahead) > readers + 1:
                    yield oldest()
            while ahead:
                yield oldest()
        finally:
            pool.shutdown(cancel_futures=True)


def _threads() -> int:
    budget = os.environ.get("OMP_NUM_THREADS", "")
    return int(budget) if budget.isdecimal() else os.cpu_count() or 1


class RowWise(Signal):
    @abstractmethod
    def work(self, workspace: "Workspace", split: str) -> Work:
        """It may use other signals only if they are there already."""

    def fill(
        self, workspace: "Workspace", split: str, entry: Entry, step: str, here: bool = False
    ) -> None:
        """On the workspace's cluster if it has one, unless it must be `here`."""
        work = self.work(workspace, split)
        results: Results = work.results
        if workspace.cluster and not here:
            results = partial(workspace.cluster.results, workspace, self.name, split, work.size)
        entry.fill(workspace.split(split).hashes, results, partial(workspace.progress, step))
