"""A queue over the part of a split that a scan has reached."""

from dlprio_core.ranking.contract import Evidence
from dlprio_core.ranking.fitting import Fit
from dlprio_core.ranking.registry import queues_of
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.signals.early import early_outputs
from dlprio_core.signals.losses import LOSSES
from dlprio_core.signals.outputs import OUTPUTS, Outputs
from dlprio_core.signals.scanning import is_pending


class EarlyQueue(ReviewQueue):
    """Serves batches by the interim ranker. It draws no audits, and so gives no estimates."""

    is_whole = False

    def __init__(self, whole: ReviewQueue, outputs: Outputs) -> None:
        self._support, self._outputs = queues_of(whole.dataset.task)[whole.kind], outputs
        super().__init__(whole.signals, whole.store, whole.split, self._support.interim)
        self._version = whole.early_version()

    @classmethod
    def of(cls, whole: ReviewQueue) -> "EarlyQueue | None":
        """Return one if the split's outputs are unfinished, and there are early ones."""
        if whole.claims_move or not is_pending(whole.signals, OUTPUTS, whole.split):
            return None
        outputs = early_outputs(whole.signals, whole.split)
        return cls(whole, outputs) if outputs else None

    def outputs(self) -> Outputs:
        return self._outputs

    def model_version(self) -> str:
        return self._version

    def early_version(self) -> str:
        return self._version

    def fit(self) -> Fit:
        given, outputs = self.given(), self._outputs
        losses = outputs.form.losses(outputs.as_returned, given.targets())
        answers, explain = self.verdicts().answers, self._support.explain
        evidence = Evidence({OUTPUTS: outputs, LOSSES: losses}, given, answers, explain)
        return Fit(self.ranker.rank(evidence), 0, "", "")
