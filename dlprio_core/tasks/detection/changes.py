"""What became of each box between two labels of an image."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.tasks.detection.geometry import Flat, Pairs, match
from dlprio_core.tasks.detection.labels import FOUND, same_boxes

MOVED = 0.1
"""With less overlap, it is another box."""


class Kind(IntEnum):
    """What was wrong with a box."""

    NOTHING = 0
    MISSING = 1
    SPURIOUS = 2
    WRONG_CLASS = 3
    MISPLACED = 4

    @property
    def title(self) -> str:
        if self is Kind.MISPLACED:
            return "Badly placed"
        return self.name.replace("_", " ").capitalize()


class Changes(NamedTuple):
    kinds: IntArray
    """For each earlier box."""
    successors: IntArray
    """For each earlier box, the later one that it became, or -1."""
    added: IntArray
    """The later boxes that are new."""


def changes(before: Flat, after: Flat, relabelled: float = FOUND) -> Changes:
    """Pair off the boxes that are right, and then those that were relabelled or moved.

    `relabelled` is the least overlap at which a box of another class is the same box.
    """
    successors, sources = same_boxes(before, after)
    kinds = np.where(successors < 0, Kind.SPURIOUS, Kind.NOTHING)
    left, new = np.flatnonzero(successors < 0), np.flatnonzero(sources < 0)

    def worth(pairs: Pairs) -> FloatArray:
        shared = pairs.overlap()
        return np.where(shared >= np.where(pairs.same_class(), MOVED, relabelled), shared, 0)

    partners, theirs = match(before.take(left), after.take(new), worth)
    edited, into = left[partners >= 0], new[partners[partners >= 0]]
    successors[edited] = into
    same_class = before.classes[edited] == after.classes[into]
    kinds[edited] = np.where(same_class, Kind.MISPLACED, Kind.WRONG_CLASS)
    return Changes(kinds, successors, new[theirs < 0])
