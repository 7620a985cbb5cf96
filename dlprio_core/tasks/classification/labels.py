"""A class for each item."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.core.class_map import ClassMap
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.files import array_key
from dlprio_core.core.labels import Labels, LabelTexts
from dlprio_core.data.classes import positions


class ClassLabels(Labels):
    """`values` are positions in `classes`."""

    @classmethod
    def of(cls, indices: IntArray, classes: Sequence[str]) -> Self:
        """Make labels from positions in `classes`, where a negative one is no label."""
        return cls(indices, indices >= 0, classes)

    @cached_property
    def class_indices(self) -> IntArray:
        return np.where(self.present, self.values, -1)

    def texts(self) -> LabelTexts:
        return np.array([*self.classes, None], dtype=object)[self.class_indices]

    def parse(self, texts: Sequence[str | None]) -> Self:
        codes, names = pd.factorize(np.asarray(texts, dtype=object))
        known = positions(names, self.classes)
        return self.of(
            np.array([*(known.get(name, -1) for name in names), -1])[codes], self.classes
        )

    def encode(self, answer: object) -> str:
        if not isinstance(answer, str):
            raise DlprioError(
                f"{answer!r} is not a class name. Give the name as text, never an index; or "
                "UNUSABLE, AMBIGUOUS or UNSURE."
            )
        if answer not in self.classes:
            hint = did_you_mean(answer, self.classes)
            raise DlprioError(f'"{answer}" is not one of the {len(self.classes)} classes.{hint}')
        return str(answer)

    def differs(self, other: Labels) -> BoolArray:
        return np.asarray(self.present & other.present & (self.values != other.values))

    def camps(self, given: Labels, items: IntArray) -> IntArray:
        return self.class_indices

    def targets(self) -> IntArray:
        return np.maximum(self.class_indices, 0)

    def regrouped(self, classes: ClassMap) -> Self:
        return self.of(classes.indices(self.class_indices), classes.names)

    def key(self) -> str:
        return array_key(self.class_indices)
