"""Approximate search for the largest inner products: only the cells near a query are read.

This is an inverted file (Sivic and Zisserman 2003). faiss's own reads a cell once per query, and so
waits on memory; here all the queries of a cell meet it in one matrix product.
"""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, by_blocks, unit_rows
from dlprio_core.numerics.searching import exact_search, faiss_alone, result_heap
from dlprio_core.numerics.threads import by_threads

TRIAL_QUERIES = 400
RECALL = 0.975
"""On the trial queries. It leaves room above 0.95 for their luck."""
PER_CENTRE, ROUNDS = 30, 4


def _closest(centres: FloatArray, vectors: FloatArray) -> IntArray:
    return by_threads(lambda p: (vectors[p] @ centres.T).argmax(axis=1), len(vectors), 256)


def _centres(units: FloatArray, count: int) -> FloatArray:
    """Run spherical k-means on a sample."""
    from scipy.sparse import csr_array

    sample = units[np.random.default_rng(0).permutation(len(units))[: count * PER_CENTRE]]
    centres, places = sample[:count], np.arange(len(sample))
    for _ in range(ROUNDS):
        ones, owners = np.ones(len(sample), np.float32), _closest(centres, sample)
        sums = csr_array((ones, (owners, places)), (count, len(sample))) @ sample
        centres = unit_rows(sums + 1e-6 * centres)
    return centres


class Cells:
    """`units` are rows of length 1. They are put in the order of their cells, in place."""

    def __init__(self, units: FloatArray) -> None:
        self.centres = _centres(units, max(1, int(2 * np.sqrt(len(units)))))
        cells = _closest(self.centres, units)
        self.rows = np.argsort(cells, kind="stable")
        self.cells = cells[self.rows]
        self.starts = np.searchsorted(self.cells, np.arange(len(self.centres) + 1))
        for start in range(0, units.shape[1], 16):  # a few columns at a time, to need no copy
            units[:, start : start + 16] = units[self.rows, start : start + 16]
        self.units = units

    def probes_for(self, queries: FloatArray, k: int, recall: float) -> int:
        """Count the cells that must be read to find this share of these queries' neighbours."""
        true = exact_search(self.units, queries, k)[1]
        places = (-(queries @ self.centres.T)).argsort(axis=1).argsort(axis=1)
        needed = np.take_along_axis(places, self.cells[true], axis=1)
        return 2 + int(np.quantile(needed, recall))

    @faiss_alone()
    def search(self, queries: FloatArray, k: int, probes: int) -> tuple[FloatArray, IntArray]:
        probes = min(probes, len(self.centres))

        def near(part: slice) -> IntArray:
            closeness = queries[part] @ self.centres.T
            return np.argpartition(closeness, -probes, axis=1)[:, -probes:].astype(np.int16)

        wanted = by_blocks(near, len(queries), 512).ravel()
        order = np.argsort(wanted, kind="stable")
        ends = np.searchsorted(wanted[order], np.arange(len(self.centres) + 1))
        best = result_heap(len(queries), k)
        for cell in np.flatnonzero(np.diff(ends) * np.diff(self.starts)).tolist():
            members = slice(self.starts[cell], self.starts[cell + 1])
            size = max(1, 2**18 // (members.stop - members.start))
            for start in range(ends[cell], ends[cell + 1], size):
                asking = order[start : min(start + size, ends[cell + 1])] // probes
                products = np.asarray(queries[asking] @ self.units[members].T, np.float32)
                best.add_result_subset(asking, products, self.rows[members])
        best.finalize()
        if (short := (best.I < 0).any(axis=1)).any():  # their cells hold fewer than k
            best.D[short], places = exact_search(self.units, queries[short], k)
            best.I[short] = self.rows[places]
        return best.D, best.I
