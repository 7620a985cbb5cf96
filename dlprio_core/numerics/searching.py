"""Exact searches on the CPU. faiss picks out the best products on Linux, and NumPy elsewhere.

On macOS and Windows, faiss and torch each bring their own OpenMP, and a process that uses both is
aborted (pytorch#149201). So there faiss is never imported.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import cast

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, chunks, row_blocks
from dlprio_core.numerics.threads import every_core, side_by_side

USES_FAISS = sys.platform == "linux"
TILE = 2048


def _largest(products: FloatArray, k: int) -> tuple[FloatArray, IntArray]:
    """Return each row's k largest values, largest first, and their columns."""
    columns = np.argpartition(products, -k, axis=1)[:, -k:]
    order = np.argsort(-np.take_along_axis(products, columns, 1), axis=1, kind="stable")
    columns = np.take_along_axis(columns, order, 1)
    return np.take_along_axis(products, columns, 1), columns


@every_core()
def exact_search(reference: FloatArray, queries: FloatArray, k: int) -> tuple[FloatArray, IntArray]:
    """Return each query's k largest inner products with the reference, and those rows."""
    products, rows = np.zeros((len(queries), k), np.float32), np.zeros((len(queries), k), np.int64)

    @faiss_alone()
    def fill(part: slice) -> None:
        asked = np.asarray(queries[part], np.float32)
        best, asking = result_heap(len(asked), k), np.arange(len(asked))
        for tile in chunks(np.arange(len(reference)), TILE):
            some = np.asarray(reference[tile[0] : tile[-1] + 1], np.float32)
            best.add_result_subset(asking, asked @ some.T, tile)
        best.finalize()
        products[part], rows[part] = best.D, best.I

    list(side_by_side(fill, row_blocks(len(queries), 1024)))
    return products, rows


def as_inner_products(reference: FloatArray, queries: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Add a column to both, so that the nearest rows have the largest inner products.

    The r that is nearest to q maximises q.r - |r|^2 / 2.
    """
    centre = reference.mean(axis=0)
    known, asked = reference - centre, queries - centre
    known = np.column_stack([known, -np.square(known).sum(axis=1) / 2]).astype(np.float32)
    return known, np.column_stack([asked, np.ones(len(asked))]).astype(np.float32)


def nearest_by_distance(
    reference: FloatArray, queries: FloatArray, k: int
) -> tuple[FloatArray, IntArray]:
    """Return each query's k smallest Euclidean distances to the reference, and those rows."""
    known, asked = as_inner_products(reference, queries)
    products, rows = exact_search(known, asked, k)
    squares = np.square(asked[:, :-1]).sum(axis=1, keepdims=True) - 2 * products
    return np.sqrt(squares.clip(0), dtype=np.float64), rows


class BestSoFar:
    """Each query's k largest products `D` and their rows `I`, as faiss's heap keeps them."""

    def __init__(self, count: int, k: int) -> None:
        self.D, self.I = np.full((count, k), -np.inf, np.float32), np.full((count, k), -1)

    def add_result_subset(self, asking: IntArray, products: FloatArray, rows: IntArray) -> None:
        every = np.hstack([self.I[asking], np.broadcast_to(rows, products.shape)])
        self.D[asking], places = _largest(np.hstack([self.D[asking], products]), self.D.shape[1])
        self.I[asking] = np.take_along_axis(every, places, 1)

    def finalize(self) -> None:
        """Do nothing, since the results are kept in order."""


def result_heap(count: int, k: int) -> BestSoFar:
    if not USES_FAISS:
        return BestSoFar(count, k)
    import faiss

    return cast(BestSoFar, faiss.ResultHeap(count, k, keep_max=True))


@contextmanager
def faiss_alone() -> Iterator[None]:
    """Keep faiss from starting threads within this one, since others search beside it."""
    with ExitStack() as stack:
        if USES_FAISS:
            import faiss

            stack.callback(faiss.omp_set_num_threads, faiss.omp_get_max_threads())
            faiss.omp_set_num_threads(1)
        yield
