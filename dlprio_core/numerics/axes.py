"""Principal axes, in a time that grows only in step with the width of the vectors."""

from functools import reduce

import numpy as np

from dlprio_core.core.arrays import FloatArray, row_blocks
from dlprio_core.numerics.threads import by_threads, every_core, side_by_side

EXACT_UP_TO, ROUNDS, SPARE_AXES = 1024, 2, 64
ROUNDING = 1e-6
"""A variance under this share of the largest may be the rounding of single precision."""


def _products(rows: FloatArray) -> FloatArray:
    """Return rows.T @ rows."""
    parts = side_by_side(lambda part: rows[part].T @ rows[part], row_blocks(len(rows), 100))
    return reduce(np.add, parts)


def _times(left: FloatArray, right: FloatArray) -> FloatArray:
    return by_threads(lambda part: left[part] @ right, len(left), 512)


def _strongest(products: FloatArray, count: int) -> tuple[FloatArray, FloatArray]:
    """Return the largest eigenvalues and their vectors. Unlike NumPy, SciPy keeps to float32."""
    from scipy.linalg import eigh

    values, vectors = eigh(products, driver="evd", check_finite=False)
    return values[::-1][:count].clip(0), np.ascontiguousarray(vectors[:, ::-1][:, :count])


def _span(rows: FloatArray, count: int) -> tuple[FloatArray, FloatArray]:
    """Return sums of squares and axes, from the products of few rows with each other."""
    squares, mixes = _strongest(_products(rows.T), count)
    lengths = np.sqrt(np.where(squares > ROUNDING * squares[0], squares, np.inf))
    return squares, _times(rows.T, mixes / lengths)


@every_core()
def principal_axes(sample: FloatArray, count: int) -> tuple[FloatArray, FloatArray]:
    """Return the variances (count,) and the axes (width, count) of centred rows, strongest first.

    There are at most as many as rows or columns. An axis along which no row lies may be all zeros.
    Where few of many are wanted, subspace iteration finds them (Halko et al. 2011).
    """
    from scipy.linalg import lu, qr

    (items, width), size = sample.shape, count + SPARE_AXES
    if min(items, width) > EXACT_UP_TO + 2 * size:
        basis = sample[:: items // size][:size].T
        for _ in range(ROUNDS):
            basis = lu(basis, permute_l=True, check_finite=False)[0]
            basis = _times(sample.T, _times(sample, basis))
        basis = qr(basis, mode="economic", check_finite=False)[0]
        squares, turn = _strongest(_products(_times(sample, basis)), count)
        axes = _times(basis, turn)
    elif items < width:
        squares, axes = _span(sample, count)
    else:
        squares, axes = _strongest(_products(sample), count)
    return squares / items, axes
