"""Marks that a feature puts on items: on their tiles, on the map, and in a filter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.plugins import ListSlot
from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.signals.store import Signal, Value


class Mark(NamedTuple):
    name: str
    shape: str
    meaning: str
    tone: Literal["good", "doubtful", "bad"]


@dataclass(frozen=True)
class Badge(Generic[Value]):
    """Gives each item of a queue one of several marks, once its signal has been computed."""

    title: str
    queue: QueueKind
    marks: Sequence[Mark]
    signal: Signal[Value]
    choose: Callable[[Value], IntArray]
    """Returns each item's position in `marks`."""


BADGES_SLOT = ListSlot[Badge[Any]]("clues", "BADGES")


def badges_of(queue: ReviewQueue) -> list[tuple[Badge[Any], IntArray]]:
    """Return the badges that a queue's items have by now, each with every item's mark."""
    found = []
    for badge in BADGES_SLOT.parts(queue.dataset.task.plugin):
        if badge.queue != queue.kind:
            continue
        if (value := queue.signals.lookup(badge.signal, queue.split)) is not None:
            found.append((badge, badge.choose(value)))
    return found
