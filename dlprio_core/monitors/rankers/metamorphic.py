"""Items on which the model breaks the most metamorphic relations (Hoang et al. 2018)."""

from dataclasses import replace

import numpy as np

from dlprio_core.core.arrays import IntArray
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking, Reasons
from dlprio_core.ranking.explain import MODEL_SAYS, failure_ranking


def rank(evidence: Evidence) -> Ranking:
    """Among equals, by how much probability the prediction keeps under the follow-ups."""
    violations = evidence.signals["violations"]
    broken, lost = violations["broken"], 1 - violations["kept"].mean(axis=1, dtype=np.float64)
    ranking = failure_ranking(evidence, broken.sum(axis=1) + 0.999 * lost, RANKER.name)
    sets, choice = np.unique(broken, axis=0, return_inverse=True)
    names = [
        ", ".join(violations["names"][row]).replace("{", "{{").replace("}", "}}") for row in sets
    ]
    templates = [f"Its prediction changes under: {listed}. " * bool(listed) for listed in names]

    def reasons(rows: IntArray) -> Reasons:
        whole = [text + MODEL_SAYS for text in templates]
        return Reasons(whole, ranking.reasons(rows).numbers, choice[rows])

    return replace(ranking, reasons=reasons)


RANKER = Ranker(
    "metamorphic",
    "Metamorphic",
    "how many metamorphic relations the model breaks on the item",
    rank,
    requires=("outputs", "violations"),
)
