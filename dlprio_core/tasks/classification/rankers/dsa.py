"""Distance-based surprise adequacy (Kim et al. 2019); the formula is in `signals.surprise`."""

from dlprio_core.ranking.contract import Evidence, Ranker, Ranking
from dlprio_core.ranking.explain import failure_ranking


def rank(evidence: Evidence) -> Ranking:
    return failure_ranking(evidence, evidence.signals["surprise"]["surprise"], RANKER.name)


RANKER = Ranker(
    "dsa",
    "DSA",
    "how far the model's activations lie from those of training items",
    rank,
    requires=("outputs", "surprise"),
)
