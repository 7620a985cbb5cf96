"""DeepAbstraction (Al-Qadasi et al. 2022): rejected, uncertain, then accepted; unsure first."""

from dataclasses import replace

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking, Reasons
from dlprio_core.ranking.explain import MODEL_SAYS, failure_ranking
from dlprio_core.tasks.classification.rankers.deepgini import gini_impurity
from dlprio_core.tasks.classification.rankers.entropy import entropy

MONITOR_SAYS = (
    "Its outputs are like those of correct predictions in training.",
    "Its outputs are like those of both correct and wrong predictions in training.",
    "Its outputs are unlike those of any correct prediction in training.",
)


def two_level_scores(verdicts: IntArray, uncertainty: FloatArray, zero: float) -> FloatArray:
    """The monitor verdict, then the uncertainty within it. Those at or under `zero` go last."""
    return np.where(uncertainty > zero, verdicts, -1) + uncertainty / (1 + uncertainty)


def rank(evidence: Evidence) -> Ranking:
    settings, verdicts = evidence.settings.boxes, evidence.signals["boxes"]["verdicts"]
    measure = gini_impurity if settings.score == "gini" else entropy
    scores = two_level_scores(verdicts, measure(np.exp(evidence.log_probs)), settings.zero)
    ranking = failure_ranking(evidence, scores, RANKER.name)
    templates = [f"{says} {MODEL_SAYS}" for says in MONITOR_SAYS]
    return replace(
        ranking,
        reasons=lambda rows: Reasons(templates, ranking.reasons(rows).numbers, verdicts[rows]),
    )


RANKER = Ranker(
    "deepabstraction",
    "DeepAbstraction",
    "the box monitors' verdict, then the model's uncertainty",
    rank,
    requires=("outputs", "boxes"),
)
