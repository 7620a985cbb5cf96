"""Using every core, without BLAS's own threads.

Those spin while they wait. NumPy and SciPy each bring a set, and the two take turns: a refit on two
cores took three times as long as on one. They also leave all but the products to a single core. So
BLAS is kept to one thread, and blocks of rows are worked on side by side.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from dlprio_core.core.arrays import row_blocks

Part = TypeVar("Part")
Result = TypeVar("Result")


@cache
def _controller() -> ThreadpoolController:
    import_module("scipy.linalg")  # only a library that is loaded can be found
    return ThreadpoolController()


class _SharedLimit:
    """BLAS's limit belongs to the whole process, so the last thread to leave lifts it."""

    def __init__(self) -> None:
        self._lock, self._limit, self._holders = threading.Lock(), ExitStack(), 0

    def threads_allowed(self) -> int:
        """Count the threads that BLAS may use now. Apple's cannot be asked."""
        with self._lock:
            if self._holders:
                return 1
            blas = _controller().select(user_api="blas").lib_controllers
            return max((library.num_threads for library in blas), default=os.cpu_count() or 1)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._limit.enter_context(_controller().limit(limits=1, user_api="blas"))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.close()


one_thread = _SharedLimit()


class _Team(threading.local):
    """A thread's own workers. They have none themselves, so none waits for another."""

    workers: ThreadPoolExecutor | None = None
    size = 1


_team = _Team()


@contextmanager
def every_core() -> Iterator[int]:
    """Hand the cores that BLAS may use to `side_by_side`, and yield how many they are."""
    with ExitStack() as stack:
        size = one_thread.threads_allowed()
        stack.enter_context(one_thread())
        if size > 1:
            _team.workers, _team.size = stack.enter_context(ThreadPoolExecutor(size)), size
            stack.callback(vars(_team).clear)
        yield _team.size


def side_by_side(work: Callable[[Part], Result], parts: Iterable[Part]) -> Iterator[Result]:
    """Yield the result for each part, in order. Only within `every_core` do they overlap."""
    workers, parts = _team.workers, list(parts)
    return workers.map(work, parts) if workers and len(parts) > 1 else map(work, parts)


@every_core()
def by_threads(compute: Callable[[slice], NDArray[Any]], count: int, width: int) -> NDArray[Any]:
    """Compute all rows as `by_blocks` does, but several blocks at once."""
    none = compute(slice(0, 0))
    result = np.empty((count, *none.shape[1:]), none.dtype)

    def fill(part: slice) -> None:
        result[part] = compute(part)

    list(side_by_side(fill, row_blocks(count, width)))
    return result
