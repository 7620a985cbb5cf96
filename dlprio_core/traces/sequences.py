"""Many sequences of different lengths in one array, and how alike their traces are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import FloatArray, IntArray, chunks

START = -1
"""The code of the state in which every trace begins. It is no cell, and is not stored."""
STEPS_AT_ONCE = 2**19


@dataclass(frozen=True)
class Sequences:
    """`values` has a row per step: a point, or a cell's code. Item i ends before `ends[i]`."""

    values: NDArray[Any]
    ends: IntArray

    @classmethod
    def of(cls, each: Sequence[Any]) -> "Sequences":
        values = np.concatenate(each) if len(each) else np.zeros(0, np.int64)
        return cls(values, np.cumsum([len(item) for item in each], dtype=np.int64))

    @classmethod
    def joined(cls, parts: Sequence["Sequences"]) -> "Sequences":
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), np.cumsum(lengths))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, row: int) -> NDArray[Any]:
        return self.values[self.starts[row] : self.ends[row]]

    @cached_property
    def lengths(self) -> IntArray:
        return np.diff(self.ends, prepend=0)

    @cached_property
    def starts(self) -> IntArray:
        return self.ends - self.lengths

    @cached_property
    def owners(self) -> IntArray:
        """Each step's item."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def with_values(self, values: NDArray[Any]) -> "Sequences":
        return Sequences(values, self.ends)

    def take(self, rows: IntArray) -> "Sequences":
        lengths = self.lengths[rows]
        ends = np.cumsum(lengths)
        steps = np.arange(lengths.sum()) + np.repeat(self.ends[rows] - ends, lengths)
        return Sequences(self.values[steps], ends)

    def parts(self, rows: IntArray) -> Iterator[tuple[IntArray, "Sequences"]]:
        """Yield these rows, a bounded number of steps at a time."""
        size = max(1, STEPS_AT_ONCE // int(self.lengths.max(initial=1)))
        return ((part, self.take(part)) for part in chunks(rows, size))

    def before(self, start: int = START) -> IntArray:
        """Return each step's previous value."""
        previous = np.roll(self.values, 1)
        previous[self.starts[self.lengths > 0]] = start
        return previous

    def transitions(self) -> "Sequences":
        """Replace each code by a 64-bit hash of it and the one before."""
        mixed = self.before().astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        return self.with_values((mixed ^ (mixed >> np.uint64(29))) + self.values.astype(np.uint64))

    def means(self, per_step: FloatArray) -> FloatArray:
        return np.bincount(self.owners, per_step, len(self)) / np.maximum(self.lengths, 1)


def jaccard(first: Sequences, second: Sequences) -> FloatArray:
    """Return the Jaccard index of the sets of their values: (first's items, second's items)."""
    from scipy.sparse import csr_array

    both = Sequences.joined([first, second])
    kinds, columns = np.unique(both.values, return_inverse=True)
    sets = csr_array((np.ones(len(columns)), (both.owners, columns)), (len(both), len(kinds)))
    sets.data[:] = 1
    sizes, count = sets.sum(axis=1), len(first)
    shared = (sets[:count] @ sets[count:].T).toarray()
    return np.asarray(shared / np.maximum(sizes[:count, None] + sizes[count:] - shared, 1))


def similarities(traces: Sequences, references: Sequences) -> FloatArray:
    """Return SBTSim and TBTSim of each trace to each reference: (traces, references, 2)."""
    by_transition = jaccard(traces.transitions(), references.transitions())
    return np.dstack([jaccard(traces, references), by_transition])


def class_similarities(
    traces: Sequences, classes: IntArray, references: Sequences, their_classes: IntArray
) -> FloatArray:
    """Average `similarities` over each trace's class's references, or give 0: (traces, 2)."""
    means = np.zeros((len(traces), 2))
    for label in np.intersect1d(classes, their_classes):
        rows, own = np.flatnonzero(classes == label), np.flatnonzero(their_classes == label)
        means[rows] = similarities(traces.take(rows), references.take(own)).mean(axis=1)
    return means
