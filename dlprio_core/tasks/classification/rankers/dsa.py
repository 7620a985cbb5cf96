"""Distance-based surprise adequacy (Kim et al. 2019); the formula is in `signals/surprise.py`."""

from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.tasks.classification.signals.surprise import SURPRISE


def rank(evidence: Evidence) -> Ranking:
    return evidence.explained(evidence.signal(SURPRISE), RANKER.name)


RANKER = Ranker(
    "dsa",
    "DSA",
    "how far the model's activations lie from those of training items",
    FAILURES,
    rank,
    requires=(OUTPUTS, SURPRISE),
)
