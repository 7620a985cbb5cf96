"""A seeded random order: the baseline that every method must beat."""

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.ranking.contract import Evidence, Ranker
from dlprio_core.ranking.explain import failure_ranking, fault_ranking


def _scores(evidence: Evidence) -> FloatArray:
    # A stream of its own, unrelated to whatever a user drew from the same seed.
    return np.random.default_rng([evidence.settings.seed, 0x5EED]).random(len(evidence.labels))


FAILURES, FAULTS = (
    Ranker("random", "Random", "a seeded random order", rank, regression=regression)
    for rank, regression in (
        (lambda evidence: failure_ranking(evidence, _scores(evidence), "random"), False),
        (lambda evidence: fault_ranking(evidence, _scores(evidence), "random"), True),
    )
)
