"""Every way in which a split's boxes may be wrong, with its odds before any verdict.

A detector's confidence alone misleads, since it is sure of many objects that a data set leaves out
on purpose. So each suspicion is weighed by how unusual it is in this data set.
"""

from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.numerics.odds import Terms, logit, refitted
from dlprio_core.tasks.detection.changes import Kind
from dlprio_core.tasks.detection.geometry import (
    Flat,
    Pairs,
    areas,
    best_of,
    match,
    shared_areas,
    sides,
)
from dlprio_core.tasks.detection.labels import FOUND

NEAR, TWIN, WORTH_A_LOOK = 0.2, 0.9, 0.2
"""The overlaps from which boxes of one class go together, and are twins; a gap's confidence."""
ERROR_ODDS = -4.5
"""Of each kind of error in a box, before anything is known."""
OUT_OF_PLACE, FREEDOM = 2.0, 4
"""The log-odds that a class adds by not being seen in its image; and the degrees of a t."""
BY_RULE, OUTSIDE = 4.0, 0.01
DOUBLED, MALFORMED = 5, 6
"""Further kinds, beside those of `Kind`."""


class Suspects(NamedTuple):
    """An entry for each suspicion."""

    kinds: IntArray
    images: IntArray
    boxes: IntArray
    """The given box that it is about; -1 for a gap."""
    classes: IntArray
    """Of the box as it would be after the fix; or, if that removes it, as it is."""
    corners: FloatArray
    """Likewise."""
    log_odds: FloatArray
    confidences: FloatArray
    sizes: FloatArray
    """The logarithm of the box's side over the usual one."""
    removes: BoolArray

    @property
    def flat(self) -> Flat:
        return Flat(self.images, self.corners, self.confidences, self.classes)

    def take(self, which: IntArray | BoolArray) -> "Suspects":
        return Suspects._make(each[which] for each in self)

    @classmethod
    def joined(cls, parts: "list[Suspects]") -> "Suspects":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def sizes_of(corners: FloatArray, given: Flat) -> FloatArray:
    usual = np.median(areas(given.corners)) if len(given.images) else 1
    return np.asarray(np.log((areas(corners) + 1) / (usual + 1)).clip(-8, 8) / 2)


def _crowding(boxes: Flat, others: Flat, own: IntArray) -> FloatArray:
    """Return how much of each box lies in another of its class, and how much of one it holds."""

    def share(of_own: bool) -> FloatArray:
        whole = areas(boxes.corners) if of_own else areas(others.corners)

        def worth(pairs: Pairs) -> FloatArray:
            shares = np.zeros(len(pairs.i))
            alike = np.flatnonzero(pairs.same_class() & (pairs.j != own[pairs.i]))
            i, j = pairs.i[alike], pairs.j[alike]
            shared = shared_areas(boxes.corners[i], others.corners[j])
            shares[alike] = shared / (whole[i if of_own else j] + 1e-9)
            return shares

        return best_of(boxes, others, worth)

    return np.column_stack([share(of_own).astype(np.float32) for of_own in (True, False)])


def _company(given: Flat, found: Flat) -> FloatArray:
    """Return how far the detector sees each given box's class anywhere in its image, up to 1."""

    def worth(pairs: Pairs) -> FloatArray:
        return np.where(pairs.same_class(), found.confidences[pairs.j] ** 0.25, 0)

    return best_of(given, found, worth)


def _usual(
    features: list[FloatArray],
    classes: IntArray,
    outcomes: BoolArray,
    start: FloatArray,
    fair: BoolArray | None = None,
) -> FloatArray:
    """Return the log-odds of each outcome, by what the data set shows of boxes like it.

    It learns only from the `fair` ones, if some were kept for their outcome.
    """
    columns = (np.ones(len(start), bool), *features)
    table = np.column_stack([each.astype(np.float32, copy=False) for each in columns])
    rows = np.arange(len(start)) if fair is None else np.flatnonzero(fair)
    terms = Terms(start, table, np.full(table.shape[1], 1.5), classes)
    return refitted(terms, rows, outcomes[rows])


def _associate(given: Flat, found: Flat) -> tuple[IntArray, IntArray]:
    def worth(pairs: Pairs) -> FloatArray:
        shared, same = pairs.overlap(), pairs.same_class()
        merit = shared * found.confidences[pairs.j] ** 0.5 * np.where(same, 1, 0.5)
        return np.where(shared >= np.where(same, NEAR, FOUND), merit, 0)

    return match(given, found, worth)


def _misplaced(shared: FloatArray, features: FloatArray) -> FloatArray:
    """Return the log of how much likelier each overlap is for a moved box than for a usual one."""
    values, table = logit(shared, 0.02), np.column_stack([np.ones(len(shared)), features])
    weights, start = np.ones(len(values)), np.r_[1.5, np.zeros(features.shape[1])]
    for _ in range(5):  # a Student's t, which moved boxes pull on little
        slopes = np.linalg.solve(
            table.T * weights @ table + 2 * np.eye(len(start)),
            table.T * weights @ values + 2 * start,
        )
        gaps = values - table @ slopes
        variance = (weights @ gaps**2 + 2) / (len(gaps) + 5)
        weights = (FREEDOM + 1) / (FREEDOM + gaps**2 / variance)
    shortfalls = np.minimum(gaps, 0) ** 2 / variance
    usual = -(FREEDOM + 1) / 2 * np.log1p(shortfalls / FREEDOM) - np.log(variance) / 2
    moved = -(np.maximum(values, 0) ** 2) / 0.5
    return np.asarray(moved - usual)


def by_detector(given: Flat, found: Flat, crowds: Flat, labelled: BoolArray) -> list[Suspects]:
    """Hold the given boxes against a detector's."""
    found = found if labelled.all() else found.take(labelled[found.images])
    partners, odd = _associate(given, found)[1], OUT_OF_PLACE * (0.5 - _company(given, found))
    kept = (partners >= 0) | (found.confidences >= WORTH_A_LOOK)
    found, partners = found.take(kept), partners[kept]
    theirs = np.full(len(given.images), -1)
    theirs[partners[partners >= 0]] = np.flatnonzero(partners >= 0)
    in_crowd = _crowding(found, crowds, np.full(len(partners), -1))[:, 0] > 0.5
    sure, size = logit(found.confidences), sizes_of(found.corners, given)
    # By the detector's count, since an error changes the labels' own.
    crowding = np.log1p(np.bincount(found.images, found.confidences, len(labelled))) - 2
    near_others = _crowding(found, given, partners)
    real = _usual(
        [sure, size, np.minimum(size, 0), near_others, crowding[found.images], in_crowd],
        found.classes,
        partners >= 0,
        sure / 2,
        found.confidences >= WORTH_A_LOOK,
    )
    own_size = sizes_of(given.corners, given)
    crowded = _crowding(given, given, np.arange(len(theirs)))
    seen = _usual(
        [own_size, np.minimum(own_size, 0), crowded, crowding[given.images]],
        given.classes,
        theirs >= 0,
        np.ones(len(theirs)),
    )

    def of_found(kind: Kind, picked: IntArray, log_odds: FloatArray) -> Suspects:
        boxes, count = found.take(picked), len(picked)
        facts = boxes.images, partners[picked], boxes.classes, boxes.corners, ERROR_ODDS + log_odds
        return Suspects(
            np.full(count, kind), *facts, boxes.confidences, size[picked], np.zeros(count, bool)
        )

    gaps = np.flatnonzero((partners < 0) & ~in_crowd & (found.confidences >= WORTH_A_LOOK))
    taken = best_of(found.take(gaps), given, Pairs.overlap)
    gaps = gaps[taken < TWIN]  # a second guess at a labelled object's class is no further object
    paired = np.flatnonzero(partners >= 0)
    couples = Pairs(given, found, partners[paired], paired)
    shared, same = couples.overlap(), couples.same_class()
    features = np.column_stack([sure[paired], size[paired], near_others[paired]])
    agrees = _usual(
        [features, logit(shared, 0.05)], found.classes[paired], same, 1 + sure[paired] / 2
    )
    moved = _misplaced(shared[same], features[same])
    unseen = np.flatnonzero(theirs < 0)
    return [
        of_found(Kind.MISSING, gaps, real[gaps]),
        of_found(Kind.WRONG_CLASS, paired[~same], (agrees + odd[partners[paired]])[~same]),
        of_found(Kind.MISPLACED, paired[same][shared[same] < TWIN], moved[shared[same] < TWIN]),
        of_given(Kind.SPURIOUS, given, unseen, ERROR_ODDS + (seen + odd)[unseen]),
    ]


def of_given(kind: int, given: Flat, picked: IntArray, log_odds: FloatArray) -> Suspects:
    """Suspect some given boxes, for which the fix is to remove them."""
    boxes, count = given.take(picked), len(picked)
    facts = boxes.images, picked, boxes.classes, boxes.corners, log_odds, np.zeros(count)
    return Suspects(
        np.full(count, kind), *facts, sizes_of(boxes.corners, given), np.ones(count, bool)
    )


def by_rule(given: Flat, sizes: FloatArray) -> list[Suspects]:
    """Find the boxes that repeat an earlier one, have no area, or leave their image."""

    def twins(pairs: Pairs) -> FloatArray:
        return np.where((pairs.j < pairs.i) & pairs.same_class(), pairs.overlap(), 0)

    shared = best_of(given, given, twins)
    doubled = np.flatnonzero(shared >= TWIN)
    frames = np.tile(np.where(sizes > 0, sizes, np.inf)[given.images], 2)
    inside = np.clip(given.corners, 0, frames)
    leeway = np.where(np.isfinite(frames), np.maximum(OUTSIDE * frames, 1.5), 1.5)
    is_flat = np.asarray((sides(inside) < 0.5).any(axis=1))
    broken = np.flatnonzero(is_flat | (np.abs(inside - given.corners) > leeway).any(axis=1))
    malformed = of_given(MALFORMED, given, broken, np.full(len(broken), BY_RULE))
    return [
        of_given(DOUBLED, given, doubled, BY_RULE - 60 * (1 - shared[doubled])),
        malformed._replace(
            corners=np.where(is_flat[broken, None], given.corners[broken], inside[broken]),
            removes=is_flat[broken],
        ),
    ]
