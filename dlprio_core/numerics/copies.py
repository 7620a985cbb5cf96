"""Pairs of items that are near-copies of each other."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, by_blocks, pick, unit_rows
from dlprio_core.numerics.neighbours import closeness, nearest
from dlprio_core.numerics.probe import Projection

CANDIDATES, PROBES = 4, 4
SEARCH_WIDTH = 64
CROWD, CROWD_RANK, MOST_COPIES = 1000, 5, 50
NEARNESS = 0.3
"""Near-copies are closer than this share of the distance from either to its look-alikes."""


def _distances(similarities: FloatArray) -> FloatArray:
    return np.sqrt(np.maximum(0, 2 - 2 * similarities))


def _yardstick(crowd: FloatArray, units: FloatArray) -> FloatArray:
    """Measure how far each item's CROWD_RANK-th nearest in the crowd is, beyond its own copies.

    Copies show as a few distances that end in a jump.
    """
    most = int(np.clip(len(crowd) // 10, 2, MOST_COPIES))
    distances = _distances(closeness(crowd, units, most + CROWD_RANK))
    jumps = distances[:, :-1][:, :most] < NEARNESS * distances[:, 1:][:, :most]
    copies = np.where(jumps, np.arange(1, jumps.shape[1] + 1), 0).max(axis=1, initial=0)
    return pick(distances, np.minimum(copies + CROWD_RANK, distances.shape[1]) - 1)


def near_pairs(vectors: FloatArray, device: str = "cpu") -> IntArray:
    """Pair near-copies, whatever their brightness (their mean): (items, width) -> (pairs, 2).

    The yardstick is local, because some kinds of item, such as the digit 1, all look alike. An
    item's look-alikes are its nearest in a sample.
    """
    rows, width = np.arange(len(vectors)), vectors.shape[1]
    if len(rows) < 3:
        return np.zeros((0, 2), np.int64)

    def centred(part: slice) -> FloatArray:
        return unit_rows(vectors[part] - vectors[part].mean(1, keepdims=True, dtype=np.float32))

    units = by_blocks(centred, len(rows), width)
    reduced = units @ Projection.fit(units, SEARCH_WIDTH).axes
    others = nearest(reduced, reduced, CANDIDATES, device, rows, PROBES)[1]
    crowd = np.unique(units[np.random.default_rng(0).permutation(rows)[:CROWD]], axis=0)
    usual = by_blocks(lambda part: _yardstick(crowd, units[part]), len(rows), 16)

    def gap(part: slice) -> FloatArray:
        apart = units[part, None] - units[others[part]]
        return np.sqrt(np.einsum("ijk,ijk->ij", apart, apart))

    gaps = by_blocks(gap, len(rows), CANDIDATES * width)
    close = gaps < NEARNESS * np.minimum(usual[:, None], usual[others])
    items, columns = np.nonzero(close & units.any(axis=1, keepdims=True))
    return np.column_stack([items, others[items, columns]])


def groups_of(pairs: IntArray, count: int) -> IntArray:
    """Number the groups of linked items: (items,), with -1 for an item on its own."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    groups = connected_components(links, directed=False)[1]
    return np.where(np.bincount(groups)[groups] > 1, groups, -1)
