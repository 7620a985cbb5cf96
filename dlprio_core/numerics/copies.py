"""Pairs of items that are near-copies of each other."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, pick, unit_rows
from dlprio_core.numerics.neighbours import closeness, nearest
from dlprio_core.numerics.probe import Projection
from dlprio_core.numerics.threads import by_threads, every_core

CANDIDATES, PROBES = 4, 4
SEARCH_WIDTH, AXES_SAMPLE = 64, 2000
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


def _longest_yardstick(crowd: FloatArray, units: FloatArray) -> FloatArray:
    """Bound `_yardstick` from above, knowing only each item's mean similarity to the crowd.

    Members that it may pass over have a similarity of at most 1, and none of the rest is nearer.
    """
    passed = min(MOST_COPIES + CROWD_RANK, len(crowd)) - 1
    return _distances((units @ crowd.sum(axis=0) - passed) / (len(crowd) - passed))


@every_core()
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

    units = by_threads(centred, len(rows), width)
    axes = Projection.fit(units[:: 1 + len(rows) // AXES_SAMPLE], SEARCH_WIDTH).axes
    reduced = by_threads(lambda part: units[part] @ axes, len(rows), 256)
    others = nearest(reduced, reduced, CANDIDATES, device, rows, PROBES)[1]
    crowd = np.unique(units[np.random.default_rng(0).permutation(rows)[:CROWD]], axis=0)
    nonzero = np.flatnonzero(units.any(axis=1))
    pairs = np.column_stack([nonzero.repeat(others.shape[1]), others[nonzero].ravel()])

    def close(space: FloatArray, usual: FloatArray) -> IntArray:
        def gap(part: slice) -> FloatArray:
            apart = space[pairs[part, 0]] - space[pairs[part, 1]]
            return np.sqrt(np.einsum("ij,ij->i", apart, apart))

        gaps = by_threads(gap, len(pairs), space.shape[1])
        return pairs[gaps < NEARNESS * usual[pairs].min(axis=1)]

    # A projection only shortens gaps, so this loses no pair, and spares most items their yardstick.
    usual = _longest_yardstick(crowd, units)
    pairs = close(reduced, usual)
    left = np.unique(pairs)
    usual[left] = by_threads(lambda part: _yardstick(crowd, units[left[part]]), len(left), 128)
    return close(units, usual)


def groups_of(pairs: IntArray, count: int) -> IntArray:
    """Number the groups of linked items: (items,), with -1 for an item on its own."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    groups = connected_components(links, directed=False)[1]
    return np.where(np.bincount(groups)[groups] > 1, groups, -1)
