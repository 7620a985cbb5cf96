"""Which of the head's labels the audits vouch for."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels
from dlprio_core.numerics.precision import fewest_audits, lowest_confidence
from dlprio_core.review.labelling import accepted
from dlprio_core.review.labelling.audit_items import AuditSample
from dlprio_core.review.labelling.queue import LabellingQueue


@dataclass(frozen=True)
class Offer:
    labels: Labels
    """For the items that can be accepted."""
    unlabelled: int
    audited: int
    precision: float

    @property
    def count(self) -> int:
        return int(self.labels.present.sum())

    @property
    def words(self) -> str:
        level = f"at least {100 * self.precision:g}%"
        if not self.unlabelled:
            return "Every item has a label or a verdict already."
        if self.count:
            return (
                f"Of the {self.unlabelled:,} suggestions, the surest {self.count:,} are {level} "
                f"right. The {self.audited:,} audit items show that at 95% confidence."
            )
        return (
            f"The {self.audited:,} audit items do not show any set of suggestions to be {level} "
            f"right. That takes about {fewest_audits(self.precision):,} of the surest without an "
            "error, or more with a few. Audit more, label more, or ask for less."
        )


def offer(queue: LabellingQueue, precision: float) -> Offer:
    """Return the labels that could be accepted. An audit item without a class counts as wrong."""
    if not isinstance(precision, Real) or not 0.5 <= precision < 1:
        raise DlprioError(f"The precision is {precision!r}, but must be from 0.5 to below 1.")
    verdicts, outputs = queue.verdicts(), queue.outputs()
    sample = AuditSample.of(queue.store, verdicts, queue.audit_seed)
    confidence, said = outputs.scores.max(axis=1), sample.answers.labels
    untouched = queue.eligible() & ~np.isin(np.arange(len(confidence)), verdicts.current["row"])
    right = said.present & outputs.sound[sample.rows]
    right &= ~said.differs(outputs.predictions.take(sample.rows))
    bar = lowest_confidence(confidence[sample.rows], right, confidence[untouched], precision)
    labels = outputs.predictions.only(untouched & (confidence >= bar))
    return Offer(labels, int(untouched.sum()), len(sample.rows), precision)


def accept(queue: LabellingQueue, precision: float, by: str) -> Offer:
    """Accept what the audits vouch for. If that is nothing, any earlier acceptance stands."""
    if (found := offer(queue, precision)).count:
        accepted.save(queue.dataset, queue.store, found.labels, float(precision), by)
    return found
