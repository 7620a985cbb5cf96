"""What a verdict can say, and the answers for many items in arrays."""

from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import cached_property

import numpy as np

from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.core.labels import Labels


class Special(Enum):
    """An answer that is not a label. It equals no string, so no class name can collide with it."""

    UNUSABLE = "unusable"
    AMBIGUOUS = "ambiguous"
    UNSURE = "unsure"
    WRONG = "wrong"

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__


UNUSABLE, AMBIGUOUS, UNSURE, WRONG = Special
SPECIAL_KINDS = tuple(special.value for special in Special)
"""The kinds of verdict in the log that hold no label."""
DROPPED = (UNUSABLE.value, AMBIGUOUS.value, WRONG.value)
"""Those of them that take an item out of the data set."""


class Said(IntEnum):
    """What kind of answer an item has. The special ones are named as in `Special`."""

    LABEL = 0
    NOTHING = -1
    UNUSABLE = -2
    AMBIGUOUS = -3
    UNSURE = -4
    WRONG = -5


@dataclass(frozen=True)
class Answers:
    """An answer for each item: what kind was `said`, and the label where that is Said.LABEL."""

    said: IntArray
    labels: Labels

    @classmethod
    def of(cls, labels: Labels) -> "Answers":
        """Take labels as answers, with nothing said where there is none."""
        return cls(np.where(labels.present, Said.LABEL, Said.NOTHING), labels)

    def __len__(self) -> int:
        return len(self.said)

    @property
    def missing(self) -> BoolArray:
        """The items that have no answer."""
        return np.asarray(self.said == Said.NOTHING)

    @cached_property
    def open(self) -> BoolArray:
        """The items of which nothing is known: they have no answer, or an unsure one."""
        return np.asarray(self.missing | (self.said == Said.UNSURE))

    @cached_property
    def dropped(self) -> BoolArray:
        """The items whose answer takes them out of the data set."""
        return ~self.open & ~self.labels.present

    def take(self, rows: IntArray) -> "Answers":
        """Return the answers of these rows. The row -1 has none."""
        return Answers(np.append(self.said, Said.NOTHING)[rows], self.labels.take(rows))

    def or_else(self, labels: Labels) -> "Answers":
        """Return these answers, with the labels standing in for those that are open."""
        said = np.where(self.open, Answers.of(labels).said, self.said)
        return Answers(said, self.labels.or_else(labels.only(self.open)))

    def as_given(self) -> list[str | Special | None]:
        """Return each answer as `Queue.record` takes it, or None where there is none."""
        return [
            text if said in (Said.LABEL, Said.NOTHING) else Special[Said(said).name]
            for said, text in zip(self.said.tolist(), self.labels.texts(), strict=True)
        ]

    def words(self) -> list[str | None]:
        """Return each answer as a page shows it, or None where there is none."""
        return [each.value if isinstance(each, Special) else each for each in self.as_given()]
