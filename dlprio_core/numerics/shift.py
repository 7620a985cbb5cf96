"""Whether new vectors come from the same source as others. docs/methods.md has the method."""

from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray
from dlprio_core.numerics.logistic import fit_logistic
from dlprio_core.numerics.neighbours import closeness
from dlprio_core.numerics.probe import Projection

MOST_REFERENCE, MOST_NEW, WIDTH, NEIGHBOURS, RIDGE = 4000, 2000, 256, 5, 3
FALSE_ALARMS = 0.015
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


def _chance_of_means(both: FloatArray, is_new: BoolArray) -> float:
    """Return the chance of means that far apart, with the widest directions weighted down.

    It shows a slight change that many items share, since no items are spent on learning a score.
    """
    from scipy.stats import chi2

    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(both, rowvar=False)))
    if variances.mean() <= 0:
        return 1.0
    widths = variances + RIDGE * variances.mean()
    gap = (both[is_new].mean(axis=0) - both[~is_new].mean(axis=0)) @ axes
    found = (gap**2 / widths).sum() * is_new.sum() * (~is_new).mean()
    # By chance it is a weighted sum of squares. A chi-squared with the same three moments serves.
    first, second, third = (((variances / widths) ** power).sum() for power in (1, 2, 3))
    freedom = second**3 / third**2
    return float(chi2.sf(freedom + (found - first) * second / third, freedom))


def _standing(known: FloatArray, scores: FloatArray) -> FloatArray:
    return np.asarray((scores - np.median(known)) / max(float(known.std()), 1e-9))


def shift(reference: FloatArray, new: FloatArray) -> Shift:
    """Test by the means, by remoteness from the reference, and by a classifier between the two.

    Each score is tested on items that played no part in making it, so its chances are exact.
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
    means_differ = _chance_of_means(both, is_new) <= FALSE_ALARMS / 2
    bar = 1 if means_differ else FALSE_ALARMS / 2 / len(tests)
    clear = [test for test in tests if test[0] <= bar and test[1] >= LEAST_SHARE]
    return Shift(bool(clear), min(clear)[1] if clear else 0.0, np.maximum(remote, told))
