"""The queues and methods of detection."""

from dlprio_core.core.queue_kinds import FAILURES, FAULTS
from dlprio_core.ranking.parts import support
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.tasks.detection.rankers import failures, faults
from dlprio_core.tasks.detection.signals import CROP_GUESSES, SUSPECTS

ANY_FAULT = "the chance of any missing, spurious, mislabelled or badly placed box"
QUEUES = {
    FAILURES: support(FAILURES, failures.rank, "the chance of any wrong or missed box", (OUTPUTS,)),
    FAULTS: support(FAULTS, faults.rank, ANY_FAULT, (OUTPUTS, SUSPECTS), (CROP_GUESSES,)),
}
