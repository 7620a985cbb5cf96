"""DeepGini (Feng et al. 2020): the flatter the model's probabilities, the sooner."""

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking
from dlprio_core.ranking.explain import failure_ranking


def gini_impurity(probs: FloatArray) -> FloatArray:
    """(items, classes) -> (items,)."""
    return 1.0 - np.square(probs).sum(axis=1)


def rank(evidence: Evidence) -> Ranking:
    return failure_ranking(evidence, gini_impurity(np.exp(evidence.log_probs)), RANKER.name)


RANKER = Ranker("deepgini", "DeepGini", "the Gini impurity of the model's probabilities", rank)
