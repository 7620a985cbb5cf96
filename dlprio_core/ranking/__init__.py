"""Signals and verdicts in, a score per item out. A new ranker is a file and a line in RANKERS."""

from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.monitors.rankers import deepabstraction, metamorphic
from dlprio_core.ranking import dfaulo, fused_faults, loss, random
from dlprio_core.ranking.contract import Ranker
from dlprio_core.tasks.classification.rankers import (
    deepgini,
    dropout,
    dsa,
    entropy,
    fused_failures,
    mcp,
    testrank,
)

RANKERS: dict[str, tuple[Ranker, ...]] = {
    "failures": (
        fused_failures.RANKER,
        testrank.RANKER,
        deepabstraction.RANKER,
        deepgini.RANKER,
        entropy.RANKER,
        mcp.RANKER,
        dsa.RANKER,
        dropout.RANKER,
        metamorphic.RANKER,
        random.FAILURES,
    ),
    "faults": (
        fused_faults.RANKER,
        dfaulo.RANKER,
        dfaulo.STATIC,
        loss.RANKER,
        random.FAULTS,
    ),
}
STAND_INS = {"failures": deepgini.RANKER, "faults": loss.RANKER}
"""What the app serves while the chosen ranker waits for the worker."""


def find_ranker(queue: str, name: str) -> Ranker:
    if queue not in RANKERS:
        raise DlprioError(f'There is no queue called "{queue}". Use "failures" or "faults".')
    rankers = {ranker.name: ranker for ranker in RANKERS[queue]}
    if name not in rankers:
        raise DlprioError(
            f'"{name}" is not a method of the {queue} queue, which has {", ".join(rankers)}.'
            + did_you_mean(str(name), rankers)
        )
    return rankers[name]
