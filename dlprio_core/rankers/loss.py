"""The model's own cross-entropy on each given label."""

from dlprio_core.arrays import pick
from dlprio_core.rankers.base import Evidence, Ranker, Ranking
from dlprio_core.rankers.explain import fault_ranking


def rank(evidence: Evidence) -> Ranking:
    return fault_ranking(evidence, -pick(evidence.log_probs, evidence.labels), RANKER.name)


RANKER = Ranker("loss", "Loss", "the model's loss on the given label", rank)
