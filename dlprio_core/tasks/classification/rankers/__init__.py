"""The queues and methods of classification. A new method is a file here and a line below."""

from dataclasses import replace

from dlprio_core.core.queue_kinds import FAILURES, FAULTS, LABELS
from dlprio_core.ranking.baselines import LOSS, random_ranker
from dlprio_core.ranking.dfaulo import dfaulo_rankers
from dlprio_core.ranking.fused_faults import fused_faults
from dlprio_core.ranking.registry import QueueSupport
from dlprio_core.signals.crowd import CROWD
from dlprio_core.tasks.classification.rankers import dsa, fused_failures, labelling, mcp, testrank
from dlprio_core.tasks.classification.rankers.explain import explain_failures, explain_faults
from dlprio_core.tasks.classification.rankers.mutant_support import (
    describe_items,
    explain_by_mutants,
)
from dlprio_core.tasks.classification.rankers.uncertainty import DEEPGINI, ENTROPY, WITH_DROPOUT
from dlprio_core.tasks.classification.rankers.wrong_classes import doubt_classes
from dlprio_core.tasks.classification.signals.class_checks import CLASS_CHECKS
from dlprio_core.tasks.classification.signals.second_look import SECOND_LOOK

FOR_FAILURES = [
    fused_failures.RANKER,
    testrank.RANKER,
    DEEPGINI,
    ENTROPY,
    mcp.RANKER,
    dsa.RANKER,
    WITH_DROPOUT,
    random_ranker(FAILURES),
]
FOR_FAULTS = [
    fused_faults(CLASS_CHECKS, doubt_classes, SECOND_LOOK),
    *dfaulo_rankers(describe_items, explain_by_mutants),
    LOSS,
    random_ranker(FAULTS),
]
FOR_LABELS = [labelling.FUSED, labelling.MARGIN, replace(random_ranker(LABELS), requires=(CROWD,))]
QUEUES = {
    FAILURES: QueueSupport(explain_failures, FOR_FAILURES, interim=DEEPGINI),
    FAULTS: QueueSupport(explain_faults, FOR_FAULTS, interim=LOSS),
    LABELS: QueueSupport(labelling.explain_labels, FOR_LABELS, interim=labelling.MARGIN),
}
