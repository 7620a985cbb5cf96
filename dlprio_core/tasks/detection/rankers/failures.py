"""Ranking unlabelled images by the chance that the detector is wrong about any object."""

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.numerics.odds import Terms, logit, refitted, sigmoid
from dlprio_core.ranking.contract import Evidence, Ranking
from dlprio_core.ranking.parts import ranking_by
from dlprio_core.tasks.detection.geometry import Flat, Pairs, best_of, match
from dlprio_core.tasks.detection.labels import FOUND, Boxes, as_boxes
from dlprio_core.tasks.detection.suspects import sizes_of
from dlprio_core.tasks.detection.task import SURE, detections_in

UNSEEN = 0.05
"""The chance of an object for which the detector has no box at all."""


def _real(found: Flat, known: Boxes) -> FloatArray:
    """Return the chance that each box is an object which no surer box has found."""
    sure = logit(found.confidences)

    def surer(pairs: Pairs) -> FloatArray:
        beaten = found.confidences[pairs.j] > found.confidences[pairs.i]
        return np.where(beaten & pairs.same_class(), pairs.overlap(), 0)

    def worth(pairs: Pairs) -> FloatArray:
        fits = (pairs.overlap() >= FOUND) & pairs.same_class()
        return np.where(fits, found.confidences[pairs.i], 0)

    repeats = best_of(found, found, surer)
    features = np.column_stack([np.ones(len(sure)), sure, sizes_of(found.corners, found), repeats])
    rows = np.flatnonzero(known.present[found.images])
    hits = match(found, known.flat, worth)[0][rows] >= 0
    terms = Terms(sure - 4 * repeats, features, np.array([1.5, 0.5, 0.5, 2]), found.classes)
    return sigmoid(refitted(terms, rows, hits))


def rank(evidence: Evidence) -> Ranking:
    """Suggest dropping the most doubtful box, or adding the likeliest of those left out."""
    found, known = detections_in(evidence.scores), as_boxes(evidence.known)
    count, shown, real = len(known), found.confidences >= SURE, _real(found, known)
    risks = np.where(shown, 1 - real, real)
    sound = np.bincount(found.images, np.log1p(-risks.clip(max=0.999)), count) + np.log1p(-UNSEEN)
    start = -sound + np.log(-np.expm1(sound))  # the log-odds of some mistake
    features = np.column_stack(
        [
            np.ones(count),
            start.clip(-5, 5),
            np.log1p(np.bincount(found.images[shown], minlength=count)),
        ]
    )
    failed = known.differs(Boxes.of(found.take(shown), np.ones(count, bool), known.classes))
    terms = Terms(
        start.clip(None, 5) + start.clip(5) / 10 - 0.5,
        features,
        np.array([1.0, 0.3, 0.5]),
        np.zeros(count, np.int64),
    )
    wrong = sigmoid(refitted(terms, np.flatnonzero(known.present), failed[known.present]))
    order, worst = np.argsort(risks, kind="stable"), np.full(count, -1)
    worst[found.images[order]] = order
    changed = found.take(shown != np.isin(np.arange(len(shown)), worst))
    changed = changed._replace(confidences=np.full(len(changed.images), np.nan))

    def sentence(row: int) -> str:
        if (box := worst[row]) < 0:
            return "The detector finds nothing here."
        name, sure = known.classes[found.classes[box]], f"{found.confidences[box]:.0%} sure"
        words = f"This {name} may be wrong" if shown[box] else f"It may have missed a {name}"
        return f"{words}: it is {sure}."

    return ranking_by(wrong, Boxes.of(changed, np.ones(count, bool), known.classes), sentence)
