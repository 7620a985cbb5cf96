"""Keeping BLAS threads out of each other's way.

NumPy and SciPy each bring a BLAS whose threads spin while they wait. In an optimiser's loop the two
take turns, and a refit on two cores took three times as long as on one.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    import_module("scipy.linalg")  # only a library that is loaded can be found
    return ThreadpoolController()


class _SharedLimit:
    """BLAS's limit belongs to the whole process, so the last thread to leave lifts it."""

    def __init__(self) -> None:
        self._lock, self._limit, self._holders = threading.Lock(), ExitStack(), 0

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


def solver_on_one_thread() -> AbstractContextManager[object]:
    """Limit only SciPy's BLAS, if it has its own, so that NumPy's products keep every core."""
    paths = [library.filepath for library in _controller().lib_controllers]
    own = [path for path in paths if {"scipy", "scipy.libs"} & {*Path(path).parts[-3:-1]}]
    limit: AbstractContextManager[object] = _controller().select(filepath=own).limit(limits=1)
    return limit
