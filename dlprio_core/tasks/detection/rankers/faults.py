"""Ranking images by the chance that any of their boxes is wrong."""

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray
from dlprio_core.numerics.odds import Terms, refitted, sigmoid
from dlprio_core.ranking.contract import Evidence, Ranking
from dlprio_core.ranking.parts import Suspicions
from dlprio_core.tasks.detection.changes import Kind, changes
from dlprio_core.tasks.detection.geometry import Flat, Pairs, best_of
from dlprio_core.tasks.detection.labels import FOUND, Boxes, as_boxes
from dlprio_core.tasks.detection.signals import CROP_GUESSES, SUSPECTS, CropGuesses
from dlprio_core.tasks.detection.suspects import DOUBLED, ERROR_ODDS, MALFORMED, Suspects, of_given

CROPS_WEIGHT = 0.3
SPREADS = np.array([2.0, 0.3, 0.7, 0.7, 0.7])
"""Of the weights that verdicts give a kind: its rate, its odds, size, smallness and confidence."""
WORDS = {
    Kind.MISSING: "A {new} may be missing. The detector is {sure:.0%} sure of it.",
    Kind.SPURIOUS: "There may be no {old} here: the detector finds none.",
    Kind.WRONG_CLASS: "This {old} may be a {new}.",
    Kind.MISPLACED: "This {old} may be badly placed.",
    DOUBLED: "This {old} has two boxes.",
    MALFORMED: "The box of this {old} has no area, or leaves the image.",
}


def _with_crops(suspects: Suspects, crops: CropGuesses, given: Flat, has_model: bool) -> Suspects:
    """Move the odds by what the crops look like, and suspect those that look like another class."""
    odds, against = np.array(suspects.log_odds), np.nan_to_num(crops.rival - crops.own).clip(-6, 6)
    usual = np.median(against)
    weight = CROPS_WEIGHT * min(1, max(0.0, -usual) / 2)  # an unsure probe says little
    doubted = np.isin(suspects.kinds, (Kind.WRONG_CLASS, Kind.SPURIOUS))
    odds[doubted] += weight * (against[suspects.boxes[doubted]] - usual / 2)
    odds[crops.gaps] += weight * np.nan_to_num(crops.gap + 0.5).clip(-6)
    listed = np.isin(np.arange(len(against)), suspects.boxes[suspects.kinds == Kind.WRONG_CLASS])
    odd = np.flatnonzero((against > 0) & ~listed)
    own = ERROR_ODDS + against[odd] * (0.5 + weight / CROPS_WEIGHT) - (3 if has_model else 0)
    new = of_given(Kind.WRONG_CLASS, given, odd, own)
    new = new._replace(classes=crops.rivals[odd], removes=~new.removes)
    return Suspects.joined([suspects._replace(log_odds=odds), new])


def _outcomes(suspects: Suspects, given: Boxes, answers: Boxes) -> BoolArray:
    """Return whether each suspicion about an answered image has proved right."""
    before, after = given.flat, answers.or_else(given).flat
    became = changes(before, after)
    kinds, added = np.r_[became.kinds, Kind.NOTHING][suspects.boxes], after.take(became.added)
    gaps = np.flatnonzero(suspects.boxes < 0)
    gaps = gaps[np.argsort(suspects.images[gaps], kind="stable")]
    filled = best_of(suspects.flat.take(gaps), added, Pairs.overlap)
    proved = np.where(suspects.kinds >= DOUBLED, kinds != Kind.NOTHING, kinds == suspects.kinds)
    proved[gaps] = filled >= FOUND
    return proved


def weighed(evidence: Evidence) -> tuple[Suspects, FloatArray]:
    """Return the suspects, and the chance of each given the verdicts so far."""
    given, answers = as_boxes(evidence.given), as_boxes(evidence.answers.labels)
    suspects, crops = evidence.signal(SUSPECTS), evidence.lookup(CROP_GUESSES)
    if crops:
        has_model = bool((evidence.scores[:, 4] >= 0).any())
        suspects = evidence.once(
            "with crops",
            lambda: _with_crops(evidence.signal(SUSPECTS), crops, given.flat, has_model),
        )
    odds, judged = np.array(suspects.log_odds), answers.present[suspects.images]
    proved = _outcomes(suspects, given, answers) if judged.any() else judged
    for kind in np.unique(suspects.kinds[judged]):
        some, places = suspects.take(own := suspects.kinds == kind), np.flatnonzero(judged[own])
        facts = [
            np.ones(len(some.sizes)),
            some.log_odds - ERROR_ODDS,
            some.sizes,
            np.minimum(some.sizes, 0),
            some.confidences - 0.5,
        ]
        terms = Terms(some.log_odds, np.column_stack(facts), SPREADS, some.classes, 0.7)
        odds[own] = refitted(terms, places, proved[own][places])
    return suspects, sigmoid(odds)


def _fixed(given: Boxes, fixes: Suspects) -> Boxes:
    """Apply the fixes, of which there is at most one for each box."""
    kept = given.flat.take(~np.isin(np.arange(len(given.flat.images)), fixes.boxes))
    new = fixes.take(~fixes.removes)
    added = Flat(new.images, new.corners.round(2), np.full(len(new.images), np.nan), new.classes)
    return Boxes.of(kept.then(added), given.present, given.classes)


def rank(evidence: Evidence) -> Ranking:
    """Suggest the likeliest fix of each image, with any others that are more likely than not."""
    (suspects, chances), given = weighed(evidence), as_boxes(evidence.given)
    suspicions = Suspicions(suspects.images, chances, given, evidence.answers.labels, given.counts)
    chosen = suspicions.to_fix()
    once = np.unique(suspects.boxes[chosen], return_index=True)[1]
    chosen = np.union1d(chosen[once], chosen[suspects.boxes[chosen] < 0])
    counts = np.bincount(suspects.images[chosen], minlength=len(given))

    def describe(one: int) -> str:
        box, count = suspects.boxes[one], counts[suspects.images[one]]
        old = given.classes[given.flat.classes[box]] if box >= 0 else ""
        new, sure = given.classes[suspects.classes[one]], suspects.confidences[one]
        words = WORDS[suspects.kinds[one]].format(old=old, new=new, sure=sure)
        return f"{words} The fix makes {count} changes." if count > 1 else words

    return suspicions.ranking(_fixed(given, suspects.take(chosen)), describe)
