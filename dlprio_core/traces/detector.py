"""Telling adversarial inputs by how unlike their traces are to their references'."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError

FLOOR = 1e-3


def _features(similarities: Any) -> FloatArray:
    values = np.asarray(similarities, np.float64)
    if values.ndim != 2 or values.shape[1] != 2 or not len(values):
        raise DlprioError("Give a (SBTSim, TBTSim) pair for each input, and at least one input.")
    return np.log(values + FLOOR)


def auroc(benign: FloatArray, adversarial: FloatArray) -> float:
    from sklearn.metrics import roc_auc_score

    labels = np.r_[np.zeros(len(benign)), np.ones(len(adversarial))]
    return float(roc_auc_score(labels, np.r_[benign, adversarial]))


@dataclass(frozen=True)
class Detector:
    """A logistic regression on the logarithms of the two similarities."""

    weights: tuple[float, float]
    bias: float

    @classmethod
    def fit(cls, benign: Any, adversarial: Any) -> "Detector":
        from sklearn.linear_model import LogisticRegression

        both = _features(benign), _features(adversarial)
        labels = np.repeat([0, 1], [len(part) for part in both])
        model = LogisticRegression(C=100, class_weight="balanced", max_iter=500)
        model.fit(np.vstack(both), labels)
        return cls(tuple(model.coef_[0].tolist()), float(model.intercept_[0]))

    def score(self, similarities: Any) -> FloatArray:
        """Return the probability that each input is adversarial, if half of all inputs are."""
        return 1 / (1 + np.exp(-(_features(similarities) @ np.array(self.weights) + self.bias)))
