"""The labels of many items, in arrays. Each task subclasses this for its own kind of label."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.core.class_map import ClassMap
from dlprio_core.core.files import key_of

LabelTexts = NDArray[Any]
"""An array of objects: a string for each item, or None."""


@dataclass(frozen=True)
class Labels(ABC):
    """One whole label for each item, or none. Given labels, predictions and answers all come so.

    `values` has a row per item, which means nothing where the item's label is not `present`.
    """

    values: NDArray[Any]
    present: BoolArray
    classes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.present)

    @abstractmethod
    def texts(self) -> LabelTexts:
        """Return each label as the text that the log stores and the pages show, or None."""

    @abstractmethod
    def parse(self, texts: Sequence[str | None]) -> Self:
        """Read texts as labels of the same kind as these. One that cannot be is not present."""

    @abstractmethod
    def encode(self, answer: object) -> str:
        """Return the text of a label that a user gives. Raise a DlprioError if it is none."""

    def differs(self, other: "Labels") -> BoolArray:
        """Mark the items that have a label on both sides, and not the same one."""
        return np.asarray(self.present & other.present & (self.texts() != other.texts()))

    def camps(self, given: "Labels", items: IntArray) -> IntArray:
        """Number these answers from 0, so that those which agree about an item share a number.

        `items` says which item each answer is about, and `given` is that item's given label.
        """
        return np.asarray(pd.factorize(self.texts())[0])

    def merged(self, groups: IntArray, count: int) -> Self | None:
        """Make a label of each group of answers that agree; None if any one of them will do."""
        return None

    def mentions(self, indices: Sequence[int]) -> BoolArray:
        """Mark the items whose label is, or holds, one of these classes."""
        return np.isin(self.class_indices, indices)

    def targets(self) -> NDArray[Any]:
        """Return what a model should give for each item, with zeros where there is no label."""
        return np.nan_to_num(self.values)

    def regrouped(self, classes: ClassMap) -> Self:
        """Return labels of a source's classes as the project's, where those can be edited."""
        return self

    def key(self) -> str:
        """Return a digest of these labels."""
        return key_of(self.texts().tolist())

    @cached_property
    def class_indices(self) -> IntArray:
        """The position in `classes` of the one class that each label is; -1 if it is not one."""
        return np.full(len(self), -1)

    @cached_property
    def strata(self) -> IntArray:
        """The group within which each item is compared: its class, else 0; -1 with no label."""
        return np.where(self.present, np.maximum(self.class_indices, 0), -1)

    def take(self, rows: IntArray) -> Self:
        """Return the labels of these rows. The row -1 has none."""
        if not len(self):
            return self.parse([None] * len(rows))
        return replace(self, values=self.values[rows], present=self.present[rows] & (rows >= 0))

    def only(self, kept: BoolArray) -> Self:
        """Return these labels where `kept`, and none elsewhere."""
        return replace(self, present=self.present & kept)

    def or_else(self, other: "Labels") -> Self:
        """Return these labels, with the other's for the items that have none."""
        values = np.array(other.values)
        values[self.present] = self.values[self.present]
        return replace(self, values=values, present=self.present | other.present)
