"""The Shannon entropy of the model's probabilities."""

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking
from dlprio_core.ranking.explain import failure_ranking


def entropy(probs: FloatArray) -> FloatArray:
    """In bits: (items, classes) -> (items,)."""
    return 0.0 - (probs * np.log2(np.where(probs > 0, probs, 1))).sum(axis=1)


def rank(evidence: Evidence) -> Ranking:
    return failure_ranking(evidence, entropy(np.exp(evidence.log_probs)), RANKER.name)


RANKER = Ranker("entropy", "Entropy", "the entropy of the model's probabilities", rank)
