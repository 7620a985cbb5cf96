"""The default of each queue: the best method that the available signals allow."""

from dataclasses import replace

from dlprio_core.rankers import dfaulo, loss, testrank
from dlprio_core.rankers.base import Evidence, Ranker, Ranking


def _rank_faults(evidence: Evidence) -> Ranking:
    return (dfaulo.RANKER if "mutants" in evidence.signals else loss.RANKER).rank(evidence)


FAILURES = replace(testrank.RANKER, name="fused", title="Default", summary="TestRank")
FAULTS = Ranker(
    "fused",
    "Default",
    "DFauLo once its mutants are trained, and the model's loss until then",
    _rank_faults,
    optional=("mutants",),
    learns=True,
)
