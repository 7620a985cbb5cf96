"""Which signals a project has, and computing them all in a scan."""

from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.plugins import ListSlot
from dlprio_core.core.task import Task
from dlprio_core.signals.class_names import CLASS_NAMES
from dlprio_core.signals.copies import COPIES
from dlprio_core.signals.crowd import CROWD
from dlprio_core.signals.early import EarlyPublisher
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.groups import GROUPS
from dlprio_core.signals.losses import LOSSES
from dlprio_core.signals.map import MAP
from dlprio_core.signals.meanings import MEANINGS
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.pace import PACE
from dlprio_core.signals.preview import PREVIEW
from dlprio_core.signals.quality import QUALITY
from dlprio_core.signals.sketch import SKETCH
from dlprio_core.signals.space import SPACE
from dlprio_core.signals.store import Signal, SignalStore, Stage

SIGNALS_SLOT = ListSlot[Signal[Any]]("signals", "SIGNALS")
GENERIC: list[Signal[Any]] = [PREVIEW, OUTPUTS, LOSSES, SKETCH, EMBEDDINGS, CLASS_NAMES, SPACE]
GENERIC += [CROWD, COPIES, GROUPS, PACE, MAP, MUTANTS, QUALITY, MEANINGS]


def signals_of(*chosen: Task) -> dict[str, Signal[Any]]:
    """Return by name the signals of a project with such a task, in the order of a scan."""
    added = SIGNALS_SLOT.parts(*(task.plugin for task in chosen))
    every = sorted((*GENERIC, *added), key=lambda signal: (signal.costly, signal.stage))
    return {signal.name: signal for signal in every}


def _was_done(signals: SignalStore, signal: Signal[Any], split: str) -> bool:
    if not (signals.dataset.cache / "signals" / signal.name).exists():
        return False
    try:
        return not signal.obstacle(signals, split) and signals.entry(signal, split).was_done
    except DlprioError:  # its settings no longer work, which matters only once it is asked for
        return False


def _plan(
    signals: SignalStore, costly: Collection[Signal[Any]], first: str = ""
) -> list[tuple[Signal[Any], str]]:
    return [
        (signal, split)
        for signal in signals_of(signals.dataset.task).values()
        for split in sorted(signals.dataset.split_names, key=lambda name: name != first)
        if split in signal.splits
        and (signal.is_wanted(signals) or signal in costly or _was_done(signals, signal, split))
    ]


def needs_scan(signals: SignalStore, costly: Collection[Signal[Any]] = ()) -> bool:
    """Return whether a scan would compute anything."""
    return any(is_pending(signals, *pair) for pair in _plan(signals, costly))


def still_to_come(signals: SignalStore, split: str) -> list[Signal[Any]]:
    """Return the signals for ranking this split that a scan has yet to compute."""
    own = [signal for signal, name in _plan(signals, ()) if name == split]
    return [s for s in own if s.stage < Stage.LATER and is_pending(signals, s, split)]


def is_pending(signals: SignalStore, signal: Signal[Any], split: str) -> bool:
    """Return whether the split could have the signal, and does not have it yet."""
    return not signals.obstacle(signal, split) and signals.lookup(signal, split) is None


def scan(signals: SignalStore, costly: Collection[Signal[Any]] = (), first: str = "") -> None:
    """Compute every signal but the costly ones that nobody has asked for.

    The outputs of the `first` split come before all else, since a first batch needs only those.
    """
    for signal, split in _plan(signals, costly):
        if not signal.obstacle(signals, split):
            signals.entry(signal, split).skip(None)
    signals.on_rows = EarlyPublisher(signals)
    with ExitStack() as reading:
        reading.callback(setattr, signals, "on_rows", None)
        for data in signals.dataset.splits:
            if data.inputs:
                reading.enter_context(data.inputs.read_repeatedly())
        for signal, split in _plan(signals, costly, first):
            signals.lookup(signal, split, compute=True)


def _refinements(signals: SignalStore) -> list[tuple[Signal[Any], str]]:
    late = [s for s in signals_of(signals.dataset.task).values() if s.stage == Stage.REFINING]
    return [(signal, split) for signal in late for split in signals.dataset.split_names]


def can_refine(signals: SignalStore) -> bool:
    return any(is_pending(signals, *pair) for pair in _refinements(signals))


def refine(signals: SignalStore) -> None:
    """Compute the signals that only improve a ranking which is in use already."""
    for signal, split in _refinements(signals):
        if not signal.obstacle(signals, split):
            signals.entry(signal, split).skip(None)
            signals.lookup(signal, split, compute=True)
