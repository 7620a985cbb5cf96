"""The last layer of a model that ran elsewhere, worked out from its features and outputs."""

from dataclasses import dataclass

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.monitors.guard.challenges import centred

MOST_ITEMS, EXACT, TOLERANCE = 20_000, 0.005, 0.1
"""The last two are shares of the logits' size: for a fit, and for a model's answer."""
ROOM = 3.0
"""How many times the usual weight a feature may have, if it never varied in the project."""


@dataclass(frozen=True)
class Head:
    """Gives logits as features @ weights + bias, for any input but for no other model."""

    weights: FloatArray
    """(width, classes); zero for a feature that never varied."""
    bias: FloatArray

    @classmethod
    def fit(cls, features: FloatArray, logits: FloatArray) -> "Head | None":
        """Return None unless the items settle one linear map, and it gives their logits exactly."""
        inputs, wanted = features[:MOST_ITEMS].astype(float), centred(logits[:MOST_ITEMS])
        varied = np.ptp(inputs, axis=0) > 0
        design = np.column_stack([inputs[:, varied], np.ones(len(inputs))])
        if len(design) < 2 * design.shape[1] or not varied.any():
            return None
        solution, _, rank, _ = np.linalg.lstsq(design, wanted, rcond=1e-6)
        missed = np.linalg.norm(design @ solution - wanted)
        if rank < design.shape[1] or missed > EXACT * np.linalg.norm(wanted):
            return None
        weights = np.zeros((len(varied), wanted.shape[1]), np.float32)
        weights[varied] = solution[:-1]
        return cls(weights, solution[-1].astype(np.float32))

    def contradicted(self, features: FloatArray, logits: FloatArray) -> bool:
        """Return whether most of these logits cannot have come from these features by this head."""
        strengths = np.linalg.norm(self.weights, axis=1)
        usual = np.sqrt(np.square(strengths[strengths > 0]).mean())
        with np.errstate(invalid="ignore", over="ignore"):
            missed = np.linalg.norm(features @ self.weights + self.bias - centred(logits), axis=1)
            unknown = ROOM * usual * np.linalg.norm(features[:, strengths == 0], axis=1)
            size = np.linalg.norm(logits, axis=1) + usual * np.linalg.norm(features, axis=1)
            return bool((missed > TOLERANCE * size + unknown).mean() > 0.5)
