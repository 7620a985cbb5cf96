"""The default for faults: the best method that the available signals allow."""

from dlprio_core.rankers import dfaulo, loss
from dlprio_core.rankers.base import Evidence, Ranker, Ranking


def _rank_faults(evidence: Evidence) -> Ranking:
    return (dfaulo.RANKER if "mutants" in evidence.signals else loss.RANKER).rank(evidence)


RANKER = Ranker(
    "fused",
    "Default",
    "DFauLo once its mutants are trained, and the model's loss until then",
    _rank_faults,
    requires=("outputs", "losses"),
    regression=True,
    optional=("mutants",),
    learns=True,
)
