"""Setting a guard's limits and choosing its relations, within a budget of false alarms.

docs/methods.md has the method.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, best_other, pick
from dlprio_core.monitors.guard.limits import ClassBoxes, sureness

MOST_REJECTED, MOST_NOT_ACCEPTED, CONFIDENCE = 0.02, 0.10, 0.99
"""Shares of the correct predictions on new data, and how sure a calibration must be of each."""
FOR_BOXES, FOR_RELATIONS = 0.008, 0.003
"""The most that the boxes may flag, and the relations on their own, as shares of the items. Both
foretell a failure less well than the softmax, so what they spend is paid for in failures missed."""
BANDS = 0.025, 0.05, 0.1, 0.2, 0.5
"""Quantiles of sureness, between which the rate of failures is taken to be even."""
FEWEST_FOR_BOXES, FOLDS = 50, 5
ROUNDING = 0.01
"""Of a vector's length: half precision moves it by less."""
SLACK, KEPT_LEAD = {"features": 1.5, "logits": 2.0}, 0.07
"""For items that the model may have learnt: how much further out new items may lie, and how much
of the usual lead over the second class they may keep. Both were set on models that
know their training items by heart."""
UNSURE, CLOSE_CALL = np.log(9), 0.3
"""A sureness of 90%; and a lead, as a share of the mean lead."""
FOR_TRAIN, PER_CLOSE_CALL, LIKE_NEW = 0.09, 0.6, 0.03
"""The most of train that may be flagged, as a share of it and of its close calls; and the share
from which its distances need no slack."""


@dataclass(frozen=True)
class Sample:
    """Predictions that are not known to be wrong."""

    logits: FloatArray
    layer: str
    vectors: FloatArray
    """What the boxes watch: (items, width)."""
    fresh: bool
    """Whether they stand for new data, of which the model has learnt nothing."""
    failures: FloatArray
    """The sureness of each known failure of the same split."""

    def __len__(self) -> int:
        return len(self.logits)

    @property
    def predicted(self) -> IntArray:
        return self.logits.argmax(axis=1)

    @property
    def leads(self) -> FloatArray:
        """How far each prediction's logit is above the second class's."""
        predicted = self.predicted
        return pick(self.logits, predicted) - pick(self.logits, best_other(self.logits, predicted))


def allowed(count: int, share: float) -> int:
    """Return how many of `count` random items a threshold may flag, and still flag at most `share`
    of new ones at CONFIDENCE. It is -1 if there are too few to show that."""
    from scipy.stats import binom

    return int(binom.ppf(1 - CONFIDENCE, count, share)) - 1


def fewest_for(share: float) -> int:
    """Return the least count for which `allowed` is not -1."""
    return int(np.ceil(np.log(1 - CONFIDENCE) / np.log(1 - share)))


def _trimmed_max(values: FloatArray, most: float) -> float:
    """Return the largest value once as many as may be rejected have gone, up to `most` of all."""
    count = min(allowed(len(values), MOST_REJECTED), int(most * len(values)))
    return float(np.sort(values)[-1 - max(0, count)])


def presumed_failures(odds: FloatArray, known_odds: FloatArray, failed: BoolArray) -> BoolArray:
    """Mark as many unlabelled items as must be failures, going by training items as sure as they.

    A model fails at least as often on new items as on those that it has learnt. Faults in train
    would pass for failures, so the rate among its surest items is taken off, and no item counts as
    likelier to fail than the model itself says.
    """
    from scipy.special import expit
    from scipy.stats import beta

    edges = np.quantile(odds, BANDS)
    bands, known_bands = (np.searchsorted(edges, each) for each in (odds, known_odds))
    wrong = np.bincount(known_bands[failed], minlength=len(BANDS) + 1)
    right = np.bincount(known_bands[~failed], minlength=len(BANDS) + 1)
    most_right = beta.ppf(0.95, right + 1, np.maximum(wrong, 1e-9))
    sound = max(right[-1], 1) / max(right[-1] + wrong[-1], 1)
    chances = np.clip(1 - most_right[bands] / sound, 0, expit(-odds))
    order, marked = np.argsort(odds, kind="stable"), np.zeros(len(odds), bool)
    marked[order] = np.diff(np.floor(np.cumsum(chances[order])), prepend=0) > 0
    return marked


def _trusted_share(train: Sample) -> float:
    """Return the share of these training items that may be flagged, for the budget to hold.

    On items that it has learnt, a model fails less often than its own softmax expects, and has few
    close calls. The further that has gone, the less they say of new data.
    """
    from scipy.special import expit
    from scipy.stats import gamma

    odds, leads = np.r_[sureness(train.logits), train.failures], train.leads
    if not (failures := int((train.failures < UNSURE).sum())):
        return 0.0
    as_expected = gamma.ppf(0.1, failures) / expit(-odds[odds < UNSURE]).sum()
    close_calls = (leads < CLOSE_CALL * leads.mean()).mean()
    return float(min(FOR_TRAIN * min(1, as_expected), PER_CLOSE_CALL * close_calls))


def _held_out_distances(sample: Sample, enlargement: float) -> FloatArray:
    """Return each item's distance from boxes that were built without its fold."""
    predicted, classes = sample.predicted, sample.logits.shape[1]
    folds = np.argsort(np.argsort(predicted, kind="stable")) % FOLDS
    distances = np.zeros(len(sample))
    for out in folds == np.arange(FOLDS)[:, None]:
        boxes = ClassBoxes.around(sample.vectors[~out], predicted[~out], classes, enlargement)
        distances[out] = boxes.distances(sample.vectors[out], predicted[out])
    return distances


def _halfway(sample: Sample, boxes: ClassBoxes) -> float:
    """Return the usual distance of a point halfway from an item to its second class's box.

    Training can draw a class's own items to one spot, but new ones lie all the way to the boundary.
    """
    centres = ((boxes.low + boxes.high) / 2)[best_other(sample.logits, sample.predicted)]
    return float(np.median(boxes.distances((sample.vectors + centres) / 2, sample.predicted)))


def fit_boxes(
    samples: Sequence[Sample], enlargement: float
) -> tuple[ClassBoxes | None, float, BoolArray]:
    """Return boxes round the first sample, their reach, and which of the last sample they reject.

    No distance is measured from a box that has seen the item.
    """
    first, last = samples[0], samples[-1]
    if len(first) < FEWEST_FOR_BOXES:
        return None, 0.0, np.zeros(len(last), bool)
    boxes = ClassBoxes.around(first.vectors, first.predicted, first.logits.shape[1], enlargement)
    if last is first:
        distances = _held_out_distances(first, enlargement)
    else:
        distances = boxes.distances(last.vectors, last.predicted)
    reach = _trimmed_max(distances, FOR_BOXES)
    if not last.fresh or len(last) < fewest_for(MOST_REJECTED):
        own = distances if last is first else _held_out_distances(first, enlargement)
        own_reach = _trimmed_max(own, FOR_BOXES)
        if len(first) < fewest_for(MOST_REJECTED) or _trusted_share(first) < LIKE_NEW:
            own_reach = max(SLACK[first.layer] * own_reach, _halfway(first, boxes))
        reach = max(reach, own_reach)
    reach = max(reach, ROUNDING * float(np.median(np.linalg.norm(first.vectors, axis=1))))
    return boxes, reach, distances > reach


def is_enough(sample: Sample) -> bool:
    """Return whether the sample can show what share of new data would not be accepted."""
    return sample.fresh and len(sample) >= fewest_for(MOST_NOT_ACCEPTED)


def _lowest_sureness(sample: Sample) -> float:
    return -_trimmed_max(-sureness(sample.logits), MOST_REJECTED)


def _cautious_sureness(sample: Sample, spent: float) -> float:
    """Return a sureness that few new items fall under, however well the model learnt these.

    `spent` is the share of items that are flagged already.
    """
    odds = sureness(sample.logits)
    barely_ahead = float(np.median(odds - (1 - KEPT_LEAD) * sample.leads))
    safe = min(_lowest_sureness(sample), barely_ahead)
    share = _trusted_share(sample) - spent
    count = allowed(len(sample), share) if share > 0 else -1
    return safe if count < 0 else max(safe, float(np.sort(odds)[count]))


def fit_sureness(samples: Sequence[Sample], flagged: BoolArray) -> float | None:
    """Return the sureness that spends the budget left by the last sample's `flagged` items."""
    last = samples[-1]
    left = allowed(len(last), MOST_NOT_ACCEPTED) - int(flagged.sum())
    if left < 0 and flagged.any():
        return None
    if is_enough(last):
        threshold = float(np.sort(sureness(last.logits)[~flagged])[left])
    else:
        own = _cautious_sureness(samples[0], float(flagged.mean()))
        threshold = min([own, *map(_lowest_sureness, samples[1:])])
    return threshold - 1e-3  # items tied with it must pass, however their last bits are rounded


def affordable(broken: BoolArray, flagged: BoolArray, odds: FloatArray) -> list[int]:
    """Return the relations, as columns of `broken`, that cost little beyond the least sure items.

    `flagged` items are spent already.
    """
    budget, chosen = allowed(len(broken), MOST_NOT_ACCEPTED), list[int]()
    by_doubt = np.argsort(np.where(flagged, -np.inf, odds), kind="stable")
    own = broken[by_doubt[max(budget, int(flagged.sum())) :]]
    for column in np.argsort(own.sum(axis=0), kind="stable").tolist():
        trial = [*chosen, column]
        cheap = own[:, trial].any(axis=1).sum() <= FOR_RELATIONS * len(broken)
        if cheap and (flagged | broken[:, trial].any(axis=1)).sum() <= budget:
            chosen = trial
    return sorted(chosen)


def affordable_alone(broken: BoolArray, flagged: BoolArray, fresh: bool) -> list[int]:
    """Return the relations that fit the budget where nothing else needs it, as in a regression.

    Items that the model may have learnt get half of it.
    """
    share = MOST_NOT_ACCEPTED if fresh else MOST_NOT_ACCEPTED / 2
    budget, chosen = max(0, allowed(len(broken), share)), list[int]()
    for column in np.argsort(broken.sum(axis=0), kind="stable").tolist():
        if (flagged | broken[:, [*chosen, column]].any(axis=1)).sum() <= budget:
            chosen.append(column)
    return sorted(chosen)
