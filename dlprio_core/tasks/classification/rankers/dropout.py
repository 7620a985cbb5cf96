"""Dropout uncertainty (Byun et al. 2019): the entropy of the mean output with dropout on."""

import numpy as np

from dlprio_core.ranking.contract import Evidence, Ranker, Ranking
from dlprio_core.ranking.explain import failure_ranking
from dlprio_core.tasks.classification.rankers.entropy import entropy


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
