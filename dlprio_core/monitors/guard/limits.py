"""What a calibrated guard holds a prediction against: a box per class, and two thresholds."""

from dataclasses import dataclass

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, by_blocks, class_members
from dlprio_core.monitors.boxes import ACCEPTED, REJECTED, UNCERTAIN

FEWEST_IN_A_BOX = 5
"""A box round fewer would say little of its class, and give away its items' vectors."""


def sureness(logits: FloatArray) -> FloatArray:
    """Return the log-odds of each row's largest softmax: (items, classes) -> (items,).

    They are in the softmax's order, but still tell apart what it would round to 1.
    """
    ranked = np.sort(np.asarray(logits, np.float64), axis=1)
    return ranked[:, -1] - np.logaddexp.reduce(ranked[:, :-1], axis=1)


@dataclass(frozen=True)
class ClassBoxes:
    """The bounds (classes, width) of one box per predicted class."""

    low: FloatArray
    high: FloatArray

    @classmethod
    def around(
        cls, vectors: FloatArray, predicted: IntArray, classes: int, enlargement: float
    ) -> "ClassBoxes":
        """Bound each class's vectors. A class with too few gets the box round all of them."""
        low, high = (np.tile(bound, (classes, 1)) for bound in (vectors.min(0), vectors.max(0)))
        for rows in class_members(predicted):
            if len(rows) >= FEWEST_IN_A_BOX:
                own, members = predicted[rows[0]], vectors[rows]
                low[own], high[own] = members.min(axis=0), members.max(axis=0)
        margin = enlargement * (high - low) / 2
        return cls(low - margin, high + margin)

    def distances(self, vectors: FloatArray, predicted: IntArray) -> FloatArray:
        """Return how far each vector lies outside its predicted class's box: (items,)."""

        def of(part: slice) -> FloatArray:
            inside = np.clip(vectors[part], self.low[predicted[part]], self.high[predicted[part]])
            return np.linalg.norm(vectors[part] - inside, axis=1)

        return by_blocks(of, *vectors.shape)


@dataclass(frozen=True)
class Limits:
    """Rejects further than `reach` outside the box, and is uncertain under a `sureness`."""

    boxes: ClassBoxes | None
    reach: float
    sureness: float | None
    """None if no prediction is too unsure."""

    def judge(self, logits: FloatArray, vectors: FloatArray, noun: str) -> list[tuple[int, str]]:
        """Return each item's monitor verdict and its reason. `noun` names the vectors."""
        distances: FloatArray = np.zeros(len(logits))
        with np.errstate(invalid="ignore", over="ignore"):
            if self.boxes:
                distances = self.boxes.distances(vectors, logits.argmax(axis=1))
            pairs = zip(distances.tolist(), sureness(logits).tolist(), strict=True)
        return [self._verdict(distance, odds, noun) for distance, odds in pairs]

    def _verdict(self, distance: float, odds: float, noun: str) -> tuple[int, str]:
        if not distance <= self.reach:  # NaN too
            return REJECTED, (
                f"Its {noun} are unlike those of this class: they lie {distance:.3g} outside its "
                f"box, and the limit is {self.reach:.3g}."
            )
        if self.sureness is not None and odds < self.sureness:
            chance = np.exp(-np.logaddexp(0, -odds))
            return UNCERTAIN, f"The model is less sure of it than usual, at {chance:.1%}."
        if self.boxes:
            return ACCEPTED, f"The model is sure enough, and its {noun} are like this class's."
        return ACCEPTED, "The model is sure enough."
