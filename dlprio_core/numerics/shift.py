"""Whether new vectors come from the same source as others. docs/methods.md has the method."""

from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.numerics.logistic import fit_logistic
from dlprio_core.numerics.neighbours import closeness
from dlprio_core.numerics.probe import Projection

MOST_REFERENCE, MOST_NEW, WIDTH, NEIGHBOURS = 4000, 2000, 256, 5
FALSE_ALARMS = 0.02
TAILS = (0.02, 0.1, 0.4)
"""The shares of the highest scores among which new items are counted."""
LEAST_SHARE = 0.03
"""With very many items even a trifling difference is certain. A smaller one raises no alarm."""


class Shift(NamedTuple):
    differs: bool
    share: float
    """Roughly how many of the new items it takes to explain the difference."""
    scores: FloatArray
    """For each new item. Higher is more unlike the reference."""


def _excess(known: FloatArray, new: FloatArray) -> list[tuple[float, float]]:
    """Return for each tail the chance of so many new items in it, and their excess share."""
    from scipy.stats import hypergeom

    both, found = np.r_[known, new], []
    for bar in np.quantile(both, 1 - np.array(TAILS)):
        ours, theirs = int((new > bar).sum()), int((known > bar).sum())
        chance = hypergeom.sf(ours - 1, len(both), ours + theirs, len(new))
        usual = theirs / len(known)
        found.append((float(chance), (ours / len(new) - usual) / max(1 - usual, 1e-9)))
    return found


def _standing(known: FloatArray, scores: FloatArray) -> FloatArray:
    return np.asarray((scores - np.median(known)) / max(float(known.std()), 1e-9))


def shift(reference: FloatArray, new: FloatArray) -> Shift:
    """Test by remoteness from the reference, and by a classifier that learns to tell the two apart.

    Each score is tested on items that played no part in making it, so every chance is exact.
    """
    generator = np.random.default_rng(0)
    known = reference[np.sort(generator.permutation(len(reference))[:MOST_REFERENCE])]
    known, tested = generator.permutation(known), generator.permutation(len(new))[:MOST_NEW]
    projection = Projection.fit(np.vstack([known, new[tested]]), WIDTH)
    known, others = projection.apply(known), projection.apply(new)
    bank, compared = np.array_split(known, 2)
    usual, remote = (-closeness(bank, each, NEIGHBOURS).mean(axis=1) for each in (compared, others))
    tests, remote = _excess(usual, remote[tested]), _standing(usual, remote)
    both = np.vstack([known, others[tested]])
    is_new, halves = np.arange(len(both)) >= len(known), np.arange(len(both)) % 2
    told, teaching = np.zeros(len(new)), halves[:, None] != np.arange(2)
    fits = fit_logistic(both, is_new.astype(np.int64), teaching, 2)[0]
    for half, slopes in enumerate(fits):
        scores = both[halves == half] @ (slopes[:, 1] - slopes[:, 0])
        usual = scores[~is_new[halves == half]]
        tests += _excess(usual, scores[is_new[halves == half]])
        told += _standing(usual, others @ (slopes[:, 1] - slopes[:, 0])) / 2
    bar = FALSE_ALARMS / len(tests)
    clear = [test for test in tests if test[0] <= bar and test[1] >= LEAST_SHARE]
    return Shift(bool(clear), min(clear)[1] if clear else 0.0, np.maximum(remote, told))
