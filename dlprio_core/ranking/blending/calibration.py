"""Making the chances of faults add up to the faults that there are, in the same order."""

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray
from dlprio_core.numerics.threads import one_thread

SUREST_SHARE = 0.25
MOST_FOR_HARD_ITEMS = 0.1
TAIL_START, TAIL_LIFT, TAIL_SPREAD = -1.0, 0.25, 0.15
"""Below these log-odds, a fit on the queue's top falls too steeply, by about this share."""
RATE_SPREAD, RATE_WORTH = 0.6, 50
"""How far off the first estimate may be, as a log; and after how many verdicts it counts half."""
SAMPLE = 20_000


def noise_rate(log_probs: FloatArray) -> float:
    """Estimate the share of wrong labels from guesses, (items, slots), with the label in slot 0.

    Where the guesses are surest, a label that they contradict is a slip, and slips are as common
    everywhere. Elsewhere either side may be wrong. Hard items are also those that labellers get
    wrong, so the labels are blamed, but for no more than MOST_FOR_HARD_ITEMS of all items.
    """
    contradicted = log_probs.argmax(axis=1) != 0
    sureness = log_probs.max(axis=1)
    slips = contradicted[sureness >= np.quantile(sureness, 1 - SUREST_SHARE)].mean()
    overall = (contradicted.sum() + 0.5) / (len(contradicted) + 1)
    return float(min(overall, slips + MOST_FOR_HARD_ITEMS))


def _log_odds(chances: FloatArray) -> FloatArray:
    inside = np.clip(chances, 1e-300, 1 - 1e-16, dtype=np.float64)
    return np.asarray(np.log(inside) - np.log1p(-inside))


class Calibration:
    """A rising map from a ranker's raw chances to real ones: a shift, and a lift of the tail.

    The shift makes their mean the estimated `rate`, until the verdicts know better. The tail is
    learnt from the verdicts on unlikely items, which are the audits.
    """

    @one_thread()
    def __init__(
        self, chances: FloatArray, reviewed: BoolArray, found: BoolArray, rate: float | None
    ) -> None:
        from scipy.optimize import minimize
        from scipy.special import expit

        seen, outcomes = _log_odds(chances[reviewed]), found[reviewed]
        sample = _log_odds(chances[:: 1 + len(chances) // SAMPLE])
        belief = 1 / (RATE_SPREAD**2 * (1 + len(seen) / RATE_WORTH))

        def loss(both: FloatArray) -> float:
            self.shift, self.lift = both
            moved = self._moved(seen)
            misfit = (np.logaddexp(0, moved) - outcomes * moved).sum()
            prior = ((self.lift - TAIL_LIFT) / TAIL_SPREAD) ** 2
            if rate is None:
                return float(misfit + (prior + self.shift**2) / 2)
            prior += belief * np.log(expit(self._moved(sample)).mean() / rate) ** 2
            return float(misfit + prior / 2)

        bounds = [(-10, 10), (-0.5, 0.8)]
        self.shift, self.lift = minimize(loss, [0, TAIL_LIFT], bounds=bounds).x

    def _moved(self, log_odds: FloatArray) -> FloatArray:
        return np.asarray(log_odds + self.shift + self.lift * np.maximum(0, TAIL_START - log_odds))

    def __call__(self, chances: FloatArray) -> FloatArray:
        from scipy.special import expit

        return np.asarray(expit(self._moved(_log_odds(chances))))
