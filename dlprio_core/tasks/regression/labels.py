"""A row of numbers for each item."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels, LabelTexts
from dlprio_core.data.numbers import parse, spell, widened


@dataclass(frozen=True)
class Values(Labels):
    """`values` is (items, width). Texts are rounded to `digits`, if that is given."""

    digits: int | None = None

    @classmethod
    def of(cls, values: FloatArray) -> Self:
        """Make labels from rows of numbers, where a row of NaN is no label."""
        return cls(values, np.asarray(np.isfinite(values[:, :1]).any(axis=1)))

    def texts(self) -> LabelTexts:
        rows = zip(self.values.tolist(), self.present.tolist(), strict=True)
        return np.array([spell(row, self.digits) if has else None for row, has in rows], object)

    def parse(self, texts: Sequence[str | None]) -> Self:
        values = np.full((len(texts), self.values.shape[1]), np.nan)
        for index, text in enumerate(texts):
            numbers = parse(text or "")
            if numbers and len(numbers) == values.shape[1]:
                values[index] = numbers
        return self.of(values)

    def encode(self, answer: object) -> str:
        try:
            array = np.ravel(
                (parse(answer) or []) if isinstance(answer, str) else np.asarray(answer)
            )
        except ValueError:
            array = np.zeros(0)
        width = self.values.shape[1]
        fits = array.dtype.kind in "fiu" and len(array) == width > 0
        if not fits or not np.isfinite(array).all():
            raise DlprioError(
                f"{answer!r} is not {width} number(s). Give the right values, or WRONG if you do "
                "not know them."
            )
        return spell(widened(array))

    def differs(self, other: Labels) -> BoolArray:
        both = self.present & other.present
        if both.any():
            close = np.isclose(self.values[both], other.values[both], rtol=1e-6, atol=0)
            both[both] = ~close.all(axis=1)
        return both

    def camps(self, given: Labels, items: IntArray) -> IntArray:
        """Put answers that keep the label in camp 0, and like corrections together.

        Two are alike if they are nearer to each other than half the smaller one's distance from the
        label.
        """
        corrects = self.differs(given) | (self.present & ~given.present)
        camps, places = corrects.astype(np.int64), np.flatnonzero(corrects)
        shared = places[pd.Series(items[places]).duplicated(keep=False)]
        for rivals in pd.Series(shared).groupby(items[shared]).agg(list):
            moves = self.values[rivals] - np.nan_to_num(given.values[rivals])
            sizes = np.linalg.norm(moves, axis=1)
            gaps = np.linalg.norm(moves[:, None] - moves, axis=2)
            camps[rivals] = 1 + (2 * gaps <= np.minimum.outer(sizes, sizes)).argmax(axis=1)
        return camps
