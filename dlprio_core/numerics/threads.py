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

_lock, _limit, _inside = threading.Lock(), ExitStack(), 0


@cache
def _controller() -> ThreadpoolController:
    import_module("scipy.linalg")  # only a library that is loaded can be found
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last thread to leave lifts it."""
    global _inside
    with _lock:
        if not _inside:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _inside += 1
    try:
        yield
    finally:
        with _lock:
            _inside -= 1
            if not _inside:
                _limit.close()


def solver_on_one_thread() -> AbstractContextManager[object]:
    """Only SciPy's BLAS, if it has its own, so that NumPy's large products keep every core."""
    paths = [library.filepath for library in _controller().lib_controllers]
    own = [path for path in paths if {"scipy", "scipy.libs"} & {*Path(path).parts[-3:-1]}]
    limit: AbstractContextManager[object] = _controller().select(filepath=own).limit(limits=1)
    return limit
