"""Which items a map draws, and which lie in a shape drawn on it."""

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray

MOST_DRAWN = 20_000


def drawn_rows(counted: BoolArray, reviewed: BoolArray, most: int = MOST_DRAWN) -> IntArray:
    """Choose all rows if they fit; else the reviewed ones, up to half, and an even sample."""
    order = np.random.default_rng(0).permutation(len(counted))
    order = order[counted[order]]
    first = order[reviewed[order]][: most // 2]
    return np.sort(np.r_[first, order[~np.isin(order, first)][: most - len(first)]])


def inside(places: FloatArray, outline: FloatArray) -> IntArray:
    """Return the rows of places within an outline of corners, by the even-odd rule."""
    near = ((outline.min(axis=0) <= places) & (places <= outline.max(axis=0))).all(axis=1)
    rows = np.flatnonzero(near)
    (x, y), odd = places[rows].T, np.zeros(len(rows), bool)
    for (x0, y0), (x1, y1) in zip(outline, np.roll(outline, 1, axis=0), strict=True):
        if y0 != y1:
            odd ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return rows[odd]
