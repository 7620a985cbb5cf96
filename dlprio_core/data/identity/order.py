"""Whether rows are the same items in the same order, from clues that only tend to agree.

A new model mostly predicts what the old one did, and most labels stay. Rows that have moved agree
only by chance.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from dlprio_core.arrays import BoolArray, FloatArray
from dlprio_core.data.identity.evidence import Digests

SHOWN = np.log(100)
"""The order must be this much likelier kept than shuffled."""
MOVED = np.log(200)
"""And no run of rows this much likelier moved than kept, beyond what chance gives among so many."""
ROWS_PER_VALUE = 20


def _renamed(old: Digests, new: Digests) -> Digests:
    """Give each old value the name of the new one that it meets most often."""
    meetings = pd.DataFrame({"old": old, "new": new}).value_counts().reset_index()
    commonest = meetings.drop_duplicates("old").set_index("old")["new"]
    return np.asarray(commonest.reindex(old).to_numpy(), np.uint64)


def _log_odds(old: Digests, new: Digests, shifted: bool) -> FloatArray:
    """Weigh, row by row, how one clue speaks for the row being in its old place."""
    both: BoolArray = (old != 0) & (new != 0)
    odds, old, new = np.zeros(len(both)), old[both], new[both]
    if not len(old):
        return odds
    if len(old) >= ROWS_PER_VALUE * len(np.unique(old)):  # else any two columns would seem to fit
        renamed = _renamed(old, new)
        old = renamed if (renamed == new).mean() > (old == new).mean() + 0.2 else old
    agrees, shares = old == new, pd.Series(new).value_counts(normalize=True)
    chance = shares.reindex(old, fill_value=0).to_numpy()
    if shifted:  # where like rows lie together, they also agree after a shift
        chance = np.maximum(chance, (old == np.roll(new, 1)).mean())
    # A row in its place repeats its value with this probability, and otherwise draws one afresh.
    repeats = (agrees.sum() - chance.sum()) / (len(old) - chance.sum() + 1)
    if repeats > 0:
        odds[both] = np.log(1 - repeats + repeats * agrees / np.maximum(chance, 1 / len(old)))
    return odds


def rows_kept(clues: Iterable[tuple[Digests, Digests]]) -> int:
    """Count the first rows that pairs of old and new columns show to be in their places.

    If the lengths differ, rows may have come or gone just before the end, where too few follow to
    tell. Those do not count.
    """
    each, shifted = [], False
    for old, new in clues:
        shifted, count = len(old) != len(new), min(len(old), len(new))
        each.append(_log_odds(old[:count], new[:count], shifted))
    if not each or np.sum(each) < SHOWN:
        return 0
    running = np.r_[0, np.cumsum(np.sum(each, axis=0))]
    if (np.maximum.accumulate(running) - running).max() > MOVED + np.log(len(running)):
        return 0
    followed = np.flatnonzero(running[-1] - running >= SHOWN + MOVED)
    return int(followed.max(initial=0)) if shifted else len(running) - 1
