"""Signals, and the store that computes and caches them. Each knows the other."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar, cast

from dlprio_core.core.arrays import Arrays, BoolArray, IntArray
from dlprio_core.core.errors import DlprioError, NotReadyError
from dlprio_core.core.files import key_of
from dlprio_core.core.settings import SPLITS
from dlprio_core.data.seals import Seal, check_seal
from dlprio_core.models.runner import ModelRunner
from dlprio_core.signals.cache import Entry

log = logging.getLogger("dlprio")

Value = TypeVar("Value")


Needs = Sequence[tuple["Signal[Any]", str]]


class SkipSignal(DlprioError):
    """The signal cannot be had for now. Work goes on without it, and the next scan tries again."""


class Stage(IntEnum):
    """When a scan computes a signal."""

    FIRST_BATCH = 0
    OTHER_QUEUES = 1
    LATER = 2
    REFINING = 3
    """After the scan proper: in the app's background, or when asked for."""


class Signal(ABC, Generic[Value]):
    """A recipe for something slow to compute about a split, which needs no verdict."""

    name: str
    title: str
    value: Callable[..., Value] | str
    """The type whose fields are its arrays; or the name of the one array that is its value."""
    costly = False
    """A scan leaves it out unless asked."""
    stage = Stage.FIRST_BATCH
    splits: tuple[str, ...] = SPLITS
    """The splits for which a scan computes it."""

    def is_wanted(self, signals: "SignalStore") -> bool:
        """Return whether a scan computes it without being told to."""
        return not self.costly

    def obstacle(self, signals: "SignalStore", split: str) -> str | None:
        """Return why the split cannot have this signal, as a clause: "it has no labels"."""
        return None

    def model_passes(self, signals: "SignalStore", split: str) -> float:
        """Return how many times over it runs the model on the split, to foretell a scan's time."""
        return 0

    def inputs(self, signals: "SignalStore", split: str) -> Needs:
        """Return the signals, with their splits, on whose success the recipe depends."""
        return ()

    def input_keys(self, signals: "SignalStore", split: str) -> list[str]:
        """Return the keys of those inputs that can be had."""
        pairs = self.inputs(signals, split)
        return [signals.key(*pair) for pair in pairs if not signals.obstacle(*pair)]

    def prepare(self, signals: "SignalStore") -> None:
        """Settle whatever the recipe depends on. It is called before the signal is computed."""

    def direct(self, signals: "SignalStore", split: str, compute: bool) -> Value | None:
        """Return the value, if it exists elsewhere and needs no entry in the cache."""
        return None

    @abstractmethod
    def recipe(self, signals: "SignalStore", split: str) -> object:
        """Return everything that the value depends on, apart from the split's own inputs."""

    @abstractmethod
    def compute(self, signals: "SignalStore", split: str, entry: Entry) -> None:
        """Write the arrays into the entry, carrying on from whatever it holds already."""

    def load(self, signals: "SignalStore", arrays: Arrays) -> Value:
        """Make the value from a finished entry's arrays."""
        if isinstance(self.value, str):
            return cast(Value, arrays[self.value])
        return self.value(**arrays)


class Workers(Protocol):
    """Other machines, on which inference, embedding and the mutants can run."""

    def results(
        self, signals: "SignalStore", signal: Signal[Any], split: str, size: int, rows: IntArray
    ) -> Generator[tuple[IntArray, Arrays], None, None]: ...

    def side_by_side(
        self, signals: "SignalStore", jobs: Sequence[Callable[["SignalStore"], None]], step: str
    ) -> None: ...


class SignalStore:
    """Computes a missing signal on demand; or, for a passive data set, raises NotReadyError."""

    def __init__(self, model: ModelRunner) -> None:
        self.model, self.dataset, self.device = model, model.dataset, model.device
        self.settings, self.progress = self.dataset.settings, self.dataset.progress
        self.cluster: Workers | None = None
        self.on_rows: Callable[[Signal[Any], str, BoolArray], None] | None = None
        """Is told which rows of a split a signal has so far, while it is computed."""
        self.companions: dict[str, SignalStore] = {}
        """Stores of the same project under other settings, which are open as long as this one."""
        self._values: dict[Path, Any] = {}
        self._seals: dict[Path, Seal] = {}

    def obstacle(self, signal: Signal[Any], split: str) -> str | None:
        """Return why the split cannot have the signal; None if it has it, or can."""
        if split not in self.dataset.split_names:
            return f"the project has no {split} split"
        return signal.obstacle(self, split) or self.entry(signal, split).skipped

    def key(self, signal: Signal[Any], split: str) -> str:
        """Name the signal's value by all that it depends on."""
        return key_of(signal.name, signal.recipe(self, split), self.dataset.split(split).inputs_key)

    def entry(self, signal: Signal[Any], split: str) -> Entry:
        folder = self.dataset.cache / "signals" / signal.name / key_of(signal.recipe(self, split))
        return Entry(folder / self.dataset.split(split).inputs_key)

    def get(self, signal: Signal[Value], split: str) -> Value:
        """Return the signal's value, computed now if it is missing."""
        if (value := self.lookup(signal, split, compute=True)) is not None:
            return value
        if reason := self.obstacle(signal, split):
            raise DlprioError(f"The {split} split can have no {signal.title}: {reason}.")
        raise NotReadyError(f"The {split} split has not been scanned for its {signal.title} yet.")

    def lookup(self, signal: Signal[Value], split: str, compute: bool = False) -> Value | None:
        """Return the signal's value; None if it has an obstacle, or is missing and not to compute.

        One that was computed and then damaged is computed again, as the results relied on it.
        """
        if self.obstacle(signal, split):
            return None
        active = not self.dataset.passive
        if active and compute:
            signal.prepare(self)
        entry = self.entry(signal, split)
        value: Value | None = self._values.get(entry.folder / split)
        if value is not None:
            return value
        if (value := signal.direct(self, split, compute and active)) is not None:
            # What `direct` has computed may have changed the recipe, and so the entry.
            self._values[self.entry(signal, split).folder / split] = value
            return value
        if (value := self._values.get(entry.folder)) is not None:
            return value
        if active and (compute or entry.was_done) and not entry.done:
            for needed, name in signal.inputs(self, split):
                self.lookup(needed, name, compute=True)
            if not self.obstacle(signal, split):
                self._compute(signal, split)
        return self.cached(signal, split)

    def cached(self, signal: Signal[Value], split: str) -> Value | None:
        """Return the signal's value if the cache holds it whole. Nothing is computed."""
        entry = self.entry(signal, split)
        if entry.folder not in self._values and (seal := check_seal(entry.folder)) is not None:
            self._seals[entry.folder] = seal
            self._values[entry.folder] = signal.load(self, entry.arrays())
        return self._values.get(entry.folder)

    def _compute(self, signal: Signal[Any], split: str) -> None:
        entry = self.entry(signal, split)

        def compute() -> None:
            try:
                signal.compute(self, split, entry)
            except SkipSignal as reason:  # noted here, while the entry is still locked
                log.warning("Going on without %s: %s.", signal.title, reason)
                for other in self.dataset.split_names:  # the same fault would stop it there too
                    if not signal.obstacle(self, other):
                        waiting = self.entry(signal, other)
                        waiting.skip(None if waiting.done else str(reason))
                raise

        with suppress(SkipSignal):
            entry.complete(compute)

    def forget(self) -> None:
        """Let go of every value that has been opened."""
        self._values.clear()
        self.companions.clear()

    def is_intact(self) -> bool:
        """Return whether every file of the cache that has been opened is still as it was.

        If not, the store must be used no more: reading a mapped file past its new end kills the
        process.
        """
        return (
            self.dataset.is_intact()
            and all(seal.holds() for seal in list(self._seals.values()))
            and all(store.is_intact() for store in list(self.companions.values()))
        )
