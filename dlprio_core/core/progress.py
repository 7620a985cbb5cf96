"""How slow work reports itself."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol


class Phase(StrEnum):
    """What kind of work a step is."""

    READING = "reading"
    COMPUTING = "computing"
    REFINING = "refining"
    """Resumable work on results that can already be used, which any other job may interrupt."""


class Progress(Protocol):
    def __call__(self, step: str, done: int, total: int, phase: Phase = Phase.COMPUTING) -> None:
        """Take the step's name, the units done and their total (0 if it is not known)."""


def silent(step: str, done: int, total: int, phase: Phase = Phase.COMPUTING) -> None:
    """Report nothing."""


def duration(seconds: float) -> str:
    """Return a rounded time in words."""
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} s"
    if seconds < 5400:
        return f"{round(seconds / 60)} min"
    return f"{seconds / 3600:.1f} h"


@dataclass
class Tracker:
    """The latest report, and the time left at the current step's own pace."""

    step: str = "Starting"
    done: int = 0
    total: int = 0
    phase: Phase = Phase.COMPUTING
    clock: Callable[[], float] = time.monotonic
    _first: tuple[float, int] = field(default=(0.0, 0), repr=False)
    _last: float = field(default=0.0, repr=False)

    def __call__(self, step: str, done: int, total: int, phase: Phase = Phase.COMPUTING) -> None:
        self._last = self.clock()
        if (step, total) != (self.step, self.total) or done < self.done:
            # Resumed work starts above zero, and what was cached says nothing about the pace.
            self._first = (self._last, done)
        self.step, self.done, self.total, self.phase = step, done, total, phase

    @property
    def share(self) -> float:
        return min(1.0, self.done / self.total) if self.total else 0.0

    @property
    def seconds_left(self) -> float | None:
        started, done_then = self._first
        if self.done <= done_then or self.done >= self.total:
            return None
        return (self._last - started) * (self.total - self.done) / (self.done - done_then)

    def __str__(self) -> str:
        text = f"{self.step}: {self.share:.0%}" if self.total else self.step
        left = self.seconds_left
        return text if left is None else f"{text}, about {duration(left)} left"
