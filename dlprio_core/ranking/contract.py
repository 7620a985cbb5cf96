"""What a ranker is given, what it returns, and what it declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

from numpy.typing import NDArray

from dlprio_core.core.answers import Answers
from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import FAULTS, QueueKind
from dlprio_core.core.settings import Settings
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import Signal, Value

Kept = TypeVar("Kept")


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
    suggested: Labels | None
    """The best label other than the tile's claim. Without any, the prediction is shown."""
    reasons: Callable[[IntArray], Reasons]
    """Of the rows that it is given, so that only the items shown cost anything."""
    method: str
    """The method that really ranked: a ranker may start off with another."""
    note: str = ""
    chances: FloatArray | None = None
    """Each item's probability of being a find, if the ranker has one."""

    def prefaced(self, sentences: Sequence[str], choice: IntArray) -> "Ranking":
        """Begin each item's reason, which must have one template, with its chosen sentence."""

        def reasons(rows: IntArray) -> Reasons:
            plain = self.reasons(rows)
            templates = [f"{sentence} {plain.templates[0]}".lstrip() for sentence in sentences]
            return Reasons(templates, plain.numbers, choice[rows])

        return replace(self, reasons=reasons)


@dataclass(frozen=True)
class ClueSource(Generic[Value]):
    """What a feature's signal adds to the rankers that take clues, once it has been computed."""

    signal: Signal[Value]
    queue: QueueKind
    flags: Callable[[Value], list[NDArray[Any]]]
    """Returns (items,) arrays that may go with being a find. Verdicts decide how far each does."""
    other_scores: Callable[[Value], FloatArray | None] = lambda value: None
    """Returns the model's scores on other versions of each input, if the signal has any."""


@dataclass(frozen=True)
class HeadView:
    """What the head makes of a split, for choosing what to label next."""

    log_probs: FloatArray
    """(items, classes). They are all equal if it knows nothing."""
    vectors: Callable[[IntArray], FloatArray]
    """Returns some rows as the head sees them."""
    examples: FloatArray
    """The labelled items that it has learnt, in the same space."""
    counts: IntArray
    """How many of those each class has."""
    candidates: IntArray
    """The rows from which a batch may be chosen."""
    wanted: int
    """How many of them a batch takes."""


@dataclass(frozen=True)
class Evidence:
    """All that a ranker may see. Every array has one row per item of the ranked split."""

    signals: Mapping[Signal[Any], Any]
    given: Labels
    answers: Answers
    explainer: "Explain"
    settings: Settings = field(default_factory=Settings)
    device: str = "cpu"
    clue_sources: Sequence[ClueSource[Any]] = ()
    memory: dict[str, Any] = field(default_factory=dict)
    """What the last fit on the same signals left behind, to make this one quicker."""
    head: HeadView | None = None
    """Only the labels queue has one."""

    def signal(self, signal: Signal[Value]) -> Value:
        """Return a signal that the ranker requires."""
        return cast(Value, self.signals[signal])

    def lookup(self, signal: Signal[Value]) -> Value | None:
        """Return an optional signal, if it has been computed."""
        return self.signals.get(signal)

    def once(self, name: str, compute: Callable[[], Kept]) -> Kept:
        """Compute something that does not depend on the verdicts, and keep it for later fits."""
        if name not in self.memory:
            self.memory[name] = compute()
        return cast(Kept, self.memory[name])

    def explained(self, scores: FloatArray, method: str) -> Ranking:
        """Return the ranking by these scores, with the task's plain suggestions and reasons."""
        return self.explainer(self, scores, method)

    def flags(self) -> list[NDArray[Any]]:
        """Return what the features' signals say of each item."""
        return [flag for each in self.clue_sources for flag in each.flags(self.signal(each.signal))]

    def other_scores(self) -> list[FloatArray]:
        found = (each.other_scores(self.signal(each.signal)) for each in self.clue_sources)
        return [scores for scores in found if scores is not None]

    @property
    def scores(self) -> FloatArray:
        """The model's."""
        return self.signal(OUTPUTS).scores

    @cached_property
    def known(self) -> Labels:
        """Each item's label by its verdict, or else as given. A dropped item has none."""
        return self.answers.or_else(self.given).labels

    @cached_property
    def judged(self) -> BoolArray:
        """The labelled items whose verdict says whether they are a fault."""
        return ~self.answers.open & self.given.present

    @cached_property
    def faulty(self) -> BoolArray:
        return FAULTS.finds(self.answers, self.given)


Explain = Callable[[Evidence, FloatArray, str], Ranking]
"""Makes a ranking from a method's scores and name, with what the model's outputs alone suggest."""


@dataclass(frozen=True)
class Ranker:
    name: str
    title: str
    summary: str
    queue: QueueKind
    rank: Callable[[Evidence], Ranking]
    requires: tuple[Signal[Any], ...] = (OUTPUTS,)
    optional: tuple[Signal[Any], ...] = ()
    also_requires: Callable[[Settings], tuple[Signal[Any], ...]] = lambda settings: ()
    """Signals that only some settings call for."""
    takes_clues: bool = False
    """It is given the features' clues."""
    learns: bool = False
    """Its scores depend on verdicts."""
    varied: bool = False
    """Its batches pass over near-copies. The papers' methods are served as they rank."""
    slow: bool = False
    """The app refits it in the worker."""
    imports: tuple[str, ...] = ()
    """Slow modules that its fits load, which that worker loads ahead."""

    def required(self, settings: Settings) -> tuple[Signal[Any], ...]:
        return self.requires + self.also_requires(settings)
