"""The queues and methods of detection."""

from dataclasses import replace
from functools import partial

from dlprio_core.core.queue_kinds import FAILURES, FAULTS
from dlprio_core.ranking.baselines import random_ranker
from dlprio_core.ranking.contract import Ranker
from dlprio_core.ranking.registry import QueueSupport
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.tasks.detection.rankers import failures, faults
from dlprio_core.tasks.detection.signals import LOOKS, SUSPECTS

FOR_FAILURES = Ranker(
    "fused",
    "Combined",
    "the chance of any wrong or missed box",
    FAILURES,
    partial(failures.explain, scores=None, method="fused"),
    learns=True,
)
FOR_FAULTS = Ranker(
    "fused",
    "Combined",
    "the chance of any missing, spurious, mislabelled or badly placed box",
    FAULTS,
    partial(faults.explain, scores=None, method="fused"),
    requires=(OUTPUTS, SUSPECTS),
    optional=(LOOKS,),
    learns=True,
)
AT_RANDOM = replace(random_ranker(FAULTS), requires=FOR_FAULTS.requires)
QUEUES = {
    FAILURES: QueueSupport(
        failures.explain, [FOR_FAILURES, random_ranker(FAILURES)], interim=FOR_FAILURES
    ),
    FAULTS: QueueSupport(faults.explain, [FOR_FAULTS, AT_RANDOM], interim=FOR_FAULTS),
}
