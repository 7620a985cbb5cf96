"""The model's own loss on each given label."""

from dlprio_core.ranking.contract import Evidence, Ranker, Ranking
from dlprio_core.ranking.explain import fault_ranking


def rank(evidence: Evidence) -> Ranking:
    return fault_ranking(evidence, evidence.signals["losses"]["loss"], RANKER.name)


RANKER = Ranker(
    "loss",
    "Loss",
    "the model's loss on the given label",
    rank,
    requires=("outputs", "losses"),
    regression=True,
)
