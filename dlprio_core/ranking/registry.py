"""The queues and methods that each task offers, and what the features add to them."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.plugins import ListSlot, Slot
from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.core.task import Task
from dlprio_core.ranking.contract import ClueSource, Explain, Ranker
from dlprio_core.signals.scanning import is_pending
from dlprio_core.signals.store import Signal, SignalStore

DEFAULT_METHOD = "fused"


class QueueSupport(NamedTuple):
    """How a task serves one kind of queue."""

    explain: Explain
    rankers: Sequence[Ranker]
    """One of them must be called DEFAULT_METHOD."""
    interim: Ranker
    """What ranks in the app while the chosen ranker waits for the worker."""


QUEUES_SLOT = Slot[dict[QueueKind, QueueSupport]]("rankers", "QUEUES")
RANKERS_SLOT = ListSlot[Ranker]("rankers", "RANKERS")
CLUES_SLOT = ListSlot[ClueSource[Any]]("clues", "CLUES")


def queues_of(task: Task) -> dict[QueueKind, QueueSupport]:
    return QUEUES_SLOT.of(task.plugin) or {}


def rankers_of(queue: QueueKind, *chosen: Task) -> dict[str, Ranker]:
    """Return by name the methods that any of these tasks has for a queue, and the features'."""
    own = [queues_of(task)[queue].rankers for task in chosen if queue in queues_of(task)]
    added = [ranker for ranker in RANKERS_SLOT.parts() if ranker.queue == queue]
    found: dict[str, Ranker] = {}
    for ranker in chain(*own, added):
        found.setdefault(ranker.name, ranker)
    return found


def ranker_named(task: Task, queue: QueueKind, name: str) -> Ranker:
    rankers = rankers_of(queue, task)
    if name not in rankers:
        raise DlprioError(
            f'"{name}" is not a method of the {queue.name} queue, which has {", ".join(rankers)}.'
            + did_you_mean(str(name), rankers)
        )
    return rankers[name]


def why_unavailable(signals: SignalStore, split: str, ranker: Ranker) -> str | None:
    for signal in ranker.required(signals.settings):
        if reason := signals.obstacle(signal, split):
            return f"it needs {signal.title} for the {split} split, but {reason}"
    return None


def check_available(signals: SignalStore, split: str, ranker: Ranker) -> None:
    if reason := why_unavailable(signals, split, ranker):
        raise DlprioError(f"The method {ranker.name} is unavailable: {reason}.")


def pending_signals(signals: SignalStore, split: str, ranker: Ranker) -> list[Signal[Any]]:
    """Return the signals that the ranker requires, and that are still to be computed."""
    required = ranker.required(signals.settings)
    return [signal for signal in required if is_pending(signals, signal, split)]


def ready_rankers(signals: SignalStore, queue: QueueKind, split: str) -> list[Ranker]:
    """Return those that can run, and need nothing slower than a scan and quick refits."""
    return [
        ranker
        for ranker in rankers_of(queue, signals.dataset.task).values()
        if not why_unavailable(signals, split, ranker)
        and not ranker.slow
        and not any(signal.costly for signal in pending_signals(signals, split, ranker))
    ]
