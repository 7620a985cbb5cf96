"""Dropout uncertainty (Byun et al. 2019): the entropy of the mean output with dropout on."""

import numpy as np

from dlprio_core.rankers.base import Evidence, Ranker, Ranking
from dlprio_core.rankers.entropy import entropy
from dlprio_core.rankers.explain import failure_ranking


def rank(evidence: Evidence) -> Ranking:
    probs = evidence.signals["dropout"]["probs"].astype(np.float64)
    return failure_ranking(evidence, entropy(probs), RANKER.name)


RANKER = Ranker(
    "dropout",
    "Dropout",
    "the model's uncertainty with its dropout layers left on",
    rank,
    requires=("outputs", "dropout"),
)
