"""Making up a batch: the top of the ranking, with audit items among it."""

from dataclasses import dataclass

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.review.audits.estimator import Frame
from dlprio_core.review.queues import sampling


@dataclass(frozen=True)
class Composition:
    rows: IntArray
    audit: BoolArray
    probabilities: FloatArray
    """Of being drawn. 1 for a ranked item, and 0 for one that is served for a further opinion."""
    drawable: IntArray
    frame: Frame
    audited: bool = False
    """Whether its frame tells of what remains."""


def compose(
    top: IntArray,
    drawable: IntArray,
    chances: FloatArray,
    count: int,
    weighted: bool,
    generator: np.random.Generator,
) -> Composition:
    """`top`, and `count` of the `drawable` rows: evenly, or `weighted` towards the uncertain."""
    drawable = drawable if count else drawable[:0]
    own, drawn, each = chances[drawable], drawable[:0], np.ones(len(chances))
    if len(drawable):
        weights = sampling.measuring_weights(own) if weighted else np.ones(len(own))
        each[drawable] = sampling.draw_probabilities(weights, min(count, len(drawable)))
        drawn = drawable[sampling.systematic(each[drawable], own, generator)]
    rows = sampling.shuffled_in(top, drawn, generator)
    frame = Frame.of(own, each[drawable])
    return Composition(rows, np.isin(rows, drawn), each[rows], drawable, frame)
