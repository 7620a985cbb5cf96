"""What a ranker is given, what it returns, and what it declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from dlprio_core.core.arrays import (
    Arrays,
    BoolArray,
    FloatArray,
    IntArray,
    by_spans,
    log_softmax,
    pick,
    softmax,
)
from dlprio_core.core.settings import Settings

NO_ANSWER, UNUSABLE_CODE, AMBIGUOUS_CODE, UNSURE_CODE, WRONG_CODE = -1, -2, -3, -4, -5
"""In an array of answers, what stands beside the class indices.

In a regression every given label is 0, and an answer is 0 for the same values and 1 for others.
"""
Kept = TypeVar("Kept")


def is_open(answers: IntArray) -> BoolArray:
    """Whether each answer leaves its item's class unknown."""
    return (answers == NO_ANSWER) | (answers == UNSURE_CODE)


@dataclass(frozen=True)
class Evidence:
    """All that a ranker may see. Every array has one row per item of the ranked split."""

    signals: Mapping[str, Arrays]
    labels: IntArray
    """The given labels, with -1 for none."""
    answers: IntArray
    """The verdicts."""
    settings: Settings = field(default_factory=Settings)
    device: str = "cpu"
    classes: Sequence[str] = ()
    targets: FloatArray | None = None
    """A regression's, with zeros where there are none."""
    memory: dict[str, Any] = field(default_factory=dict)
    """What the last fit on the same signals left behind, to make this one quicker."""

    def once(self, name: str, compute: Callable[[], Kept]) -> Kept:
        """For what does not depend on the verdicts."""
        if name not in self.memory:
            self.memory[name] = compute()
        kept: Kept = self.memory[name]
        return kept

    def shares(self, rows: IntArray, *classes: IntArray) -> list[FloatArray]:
        """The model's probabilities for one class of each of these rows."""

        def picked(part: slice) -> FloatArray:
            probs = softmax(self.logits[rows[part]])
            return np.column_stack([pick(probs, column[part]) for column in classes])

        return list(by_spans(picked, len(rows), self.logits.shape[1]).T)

    @property
    def outputs(self) -> FloatArray:
        return self.signals["outputs"]["logits" if self.targets is None else "predictions"]

    @property
    def logits(self) -> FloatArray:
        return self.signals["outputs"]["logits"]

    @cached_property
    def log_probs(self) -> FloatArray:
        """In double precision, where confident items still differ from one another."""
        logits = self.logits
        return by_spans(lambda part: log_softmax(logits[part].astype(np.float64)), *logits.shape)

    @cached_property
    def predicted(self) -> IntArray:
        return self.once("predicted", lambda: self.logits.argmax(axis=1))

    @cached_property
    def known(self) -> IntArray:
        """Each item's class by its verdict, else by its given label; negative if neither says."""
        return np.where(is_open(self.answers), self.labels, self.answers)

    @cached_property
    def judged(self) -> BoolArray:
        """The labelled items whose verdict says whether they are a fault."""
        return ~is_open(self.answers) & (self.labels >= 0)


@dataclass(frozen=True)
class Reasons:
    """A sentence for each of some items, as arrays.

    The ith reads `templates[choice[i]]`, in which {0}, {1}, ... are `numbers[i]`, and {predicted},
    {label} and {suggested} are class names.
    """

    templates: Sequence[str]
    numbers: FloatArray
    choice: IntArray | None = None

    def of(self, rows: IntArray) -> "Reasons":
        choice = None if self.choice is None else self.choice[rows]
        return Reasons(self.templates, self.numbers[rows], choice)

    def words(self, row: int, **names: str | None) -> str:
        template = self.templates[0 if self.choice is None else self.choice[row]]
        spoken = {key: f"class {n}" if n and n.isdecimal() else n for key, n in names.items()}
        return template.format(*self.numbers[row].tolist(), **spoken)


@dataclass(frozen=True)
class Ranking:
    scores: FloatArray
    """Higher means look sooner."""
    suggested: IntArray
    """The best class other than the tile's claim."""
    reasons: Callable[[IntArray], Reasons]
    """Of the rows that it is given, so that only the items shown cost anything."""
    method: str
    """The method that really ranked: a ranker may start off with another."""
    note: str = ""
    chances: FloatArray | None = None
    """Each item's probability of being a find, if the ranker has one."""


@dataclass(frozen=True)
class Ranker:
    name: str
    title: str
    summary: str
    rank: Callable[[Evidence], Ranking]
    requires: tuple[str, ...] = ("outputs",)
    optional: tuple[str, ...] = ()
    also_requires: Callable[[Settings], tuple[str, ...]] = lambda settings: ()
    """Signals that only some settings call for."""
    regression: bool = False
    """It ranks a regression's items too."""
    learns: bool = False
    """Its scores depend on verdicts."""
    varied: bool = False
    """Its batches pass over near-copies. The papers' methods are served as they rank."""
    slow: bool = False
    """The app refits it in the worker."""

    def required(self, settings: Settings) -> tuple[str, ...]:
        return self.requires + self.also_requires(settings)
