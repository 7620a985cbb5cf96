"""Whether rows are the same items in the same order, from clues that only tend to agree.

A new model mostly predicts what the old one did, and most labels stay. Rows that have moved agree
only by chance.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import FloatArray
from dlprio_core.data.identity.evidence import Digests

SHOWN = np.log(1000)
"""The order must be this much likelier kept than shuffled."""
MOVED = np.log(200)
"""And no run of rows this much likelier moved than kept, beyond what chance gives among so many."""
ROWS_PER_VALUE, PARTS, SHORTEST_PART = 20, 8, 30
SHIFTS = (-3, -2, -1, 1, 2, 3)


def _renamed(old: Digests, new: Digests) -> Digests:
    """Give each old value the name of the new one that it meets most often."""
    meetings = pd.DataFrame({"old": old, "new": new}).value_counts().reset_index()
    commonest = meetings.drop_duplicates("old").set_index("old")["new"]
    return np.asarray(commonest.reindex(old).to_numpy(), np.uint64)


class _Clue:
    """One column, then and now.

    A row in its place repeats its value with some probability, and otherwise draws one afresh.
    """

    def __init__(self, old: Digests, new: Digests) -> None:
        self.count = min(len(old), len(new))
        old, self.new = old[: self.count], new[: self.count]
        if self.count >= ROWS_PER_VALUE * len(np.unique(old)):  # else any two would seem to fit
            renamed = np.where(old == 0, old, _renamed(old, self.new))
            old = renamed if (renamed == self.new).mean() > (old == self.new).mean() + 0.2 else old
        self.old, self.known = old, (old != 0) & (self.new != 0)
        shares = pd.Series(self.new[self.known]).value_counts(normalize=True)
        self.chance = np.maximum(shares.reindex(old, fill_value=0).to_numpy(), 1 / self.count)
        self.chance_nearby = np.maximum(self.chance, (old == np.roll(old, 1)).mean())
        """Where like rows lie together, they also agree after a small shift."""

    def repeats(self, rows: slice = slice(None)) -> float:
        """Estimate that probability."""
        known = self.known[rows]
        agreeing = (self.old == self.new)[rows][known].sum()
        by_chance = self.chance[rows][known].sum()
        return max(0.0, float((agreeing - by_chance) / (known.sum() - by_chance + 1)))

    def best_repeats(self) -> float:
        """Estimate it where it is surely highest, in case the other rows have moved."""
        size = max(SHORTEST_PART, self.count // PARTS)
        parts = (self.repeats(slice(start, start + size)) for start in range(0, self.count, size))
        return max(self.repeats(), max(parts) - 1.5 / np.sqrt(size))

    def log_odds(self, repeats: float, nearby: bool = False, shift: int = 0) -> FloatArray:
        """Weigh, row by row, how it speaks for a move by `shift`, against one at random."""
        agrees = self.old == np.roll(self.new, shift)
        chance = self.chance_nearby if nearby else self.chance
        return np.where(self.known, np.log(1 - repeats + repeats * agrees / chance), 0)


def _best_run(log_odds: FloatArray) -> float:
    running = np.r_[0, np.cumsum(log_odds)]
    return float((running - np.minimum.accumulate(running)).max())


def _some_moved(clues: list[_Clue]) -> bool:
    """Return whether a run of rows fits nowhere, or fits a few rows further on."""
    best, limit = [clue.best_repeats() for clue in clues], MOVED + np.log(clues[0].count)

    def weigh(**how: Any) -> FloatArray:
        each = [clue.log_odds(repeats, **how) for clue, repeats in zip(clues, best, strict=True)]
        return np.asarray(np.sum(each, axis=0))

    in_place = weigh(nearby=True)
    others = [-weigh(), *(weigh(nearby=True, shift=shift) - in_place for shift in SHIFTS)]
    return any(_best_run(odds) > limit for odds in others)


def are_related(old: Digests, new: Digests) -> bool:
    """Return whether two columns of one length agree far more than if one were shuffled."""
    clue = _Clue(old, new)
    return bool(clue.log_odds(clue.repeats()).sum() >= SHOWN)


def rows_kept(columns: Iterable[tuple[Digests, Digests]]) -> int:
    """Count the first rows that pairs of old and new columns show to be in their places.

    If the lengths differ, rows may have come or gone just before the end, where too few follow to
    tell. Those do not count.
    """
    pairs = list(columns)
    if not pairs:
        return 0
    clues, resized = [_Clue(*pair) for pair in pairs], len(pairs[0][0]) != len(pairs[0][1])
    odds = np.sum([clue.log_odds(clue.repeats(), nearby=resized) for clue in clues], axis=0)
    if odds.sum() < SHOWN or _some_moved(clues):
        return 0
    if not resized:
        return len(odds)
    followed = np.flatnonzero(np.cumsum(odds[::-1])[::-1] >= SHOWN + MOVED)
    return int(followed.max(initial=0))
