"""State abstraction: principal axes, and a grid of cells over them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.traces.sequences import Sequences

MOST_AXES, MOST_AROUND = 8, 2**24
ROUNDING = 1e-4
"""In cells. The least and greatest states lie on edges, and would flip with the last bit."""


def check_grid(k: int, m: int) -> None:
    """Refuse a grid of k axes and m intervals, unless each cell can have a 64-bit code."""
    whole = all(isinstance(number, int | np.integer) for number in (k, m))
    if not (whole and 1 <= k <= MOST_AXES and m >= 1):
        raise DlprioError(f"k must be a whole number from 1 to {MOST_AXES}, and m at least 1.")
    if m > (most := 2 ** (62 // int(k)) // 3):
        raise DlprioError(f"With k = {k}, m can be at most {most:,}.")


@dataclass(frozen=True)
class Axes:
    centre: FloatArray
    directions: FloatArray
    """(width, axes), strongest first."""
    explained: FloatArray
    """Each one's share of the variance."""

    @classmethod
    def fit(cls, batches: Iterable[FloatArray], count: int) -> "Axes":
        """Fit exactly, from running sums, so memory does not grow with the number of states."""
        seen, sums, products = 0, np.zeros(1), np.zeros(1)
        for states in batches:
            exact = states.astype(np.float64)
            seen += len(exact)
            sums, products = sums + exact.sum(0), products + exact.T @ exact
        if not seen or not np.isfinite(products).all():
            raise DlprioError("There are no hidden states to profile, or some are not numbers.")
        centre = sums / seen
        variances, directions = np.linalg.eigh(products / seen - np.outer(centre, centre))
        directions = directions[:, ::-1][:, :count]
        largest = directions[np.abs(directions).argmax(axis=0), range(directions.shape[1])]
        shares = variances[::-1][:count].clip(0) / max(variances.sum(), 1e-30)
        return cls(centre, directions * np.sign(largest), shares)

    def project(self, states: FloatArray) -> FloatArray:
        return ((states - self.centre) @ self.directions).astype(np.float32)

    def points(self, hidden: Sequences) -> Sequences:
        return hidden.with_values(self.project(hidden.values))


@dataclass(frozen=True)
class Grid:
    """m intervals between each axis's `low` and `high`. Cells go on beyond those."""

    low: FloatArray
    high: FloatArray
    m: int

    @classmethod
    def over(cls, batches: Iterable[FloatArray], k: int, m: int) -> "Grid":
        ends = np.array([(b[:, :k].min(axis=0), b[:, :k].max(axis=0)) for b in batches if len(b)])
        return cls(ends[:, 0].min(axis=0), ends[:, 1].max(axis=0), m)

    @property
    def k(self) -> int:
        return len(self.low)

    @cached_property
    def _base(self) -> int:
        return int(2 ** (62 // self.k))

    @cached_property
    def _places(self) -> IntArray:
        return np.array([self._base**power for power in range(self.k)][::-1], np.int64)

    def cells(self, points: FloatArray) -> IntArray:
        """Return each point's cell: (states, at least k) -> (states, k)."""
        extent = np.maximum(self.high.astype(np.float64) - self.low, 1e-6)
        exact = np.nan_to_num(points[:, : self.k]).astype(np.float64)
        scaled = self.m * (exact - self.low) / extent
        return np.floor(scaled + ROUNDING).clip(-(2**40), 2**40).astype(np.int64)

    def encode(self, cells: IntArray) -> IntArray:
        """Give each cell a code, in the cells' order. Only those a grid's width out can merge."""
        return (cells + self._base // 3).clip(0, self._base - 1) @ self._places

    def decode(self, codes: IntArray) -> IntArray:
        return codes[:, None] // self._places % self._base - self._base // 3

    def traces(self, points: Sequences) -> Sequences:
        """Replace each point by its cell's code."""
        return points.with_values(self.encode(self.cells(points.values)))

    def around(self, codes: IntArray, steps: int) -> IntArray:
        """Return the cells within a Manhattan distance of these, apart from themselves."""
        reached, edge, moves = codes, codes, np.r_[self._places, -self._places]
        for _ in range(steps):
            if len(edge) * len(moves) > MOST_AROUND:
                raise DlprioError(f"A boundary of {steps} has too many cells. Take a smaller one.")
            edge = np.setdiff1d(edge[:, None] + moves, reached)
            reached = np.r_[reached, edge]
        return reached[len(codes) :]
