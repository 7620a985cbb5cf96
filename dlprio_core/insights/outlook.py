"""Where a queue stands, and whether another batch is worth it, in numbers and in words."""

from dataclasses import dataclass

import pandas as pd

from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.insights.advice import HEADLINES, Advice, advise
from dlprio_core.insights.gate import FEWEST_AUDITS
from dlprio_core.insights.status import QueueStatus, queue_status
from dlprio_core.insights.wording import NOT_KNOWN, counts, number, shares
from dlprio_core.review.audits.accuracy import Accuracy
from dlprio_core.review.audits.estimates import Estimates
from dlprio_core.review.audits.estimator import Interval
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.signals.copies import COPIES
from dlprio_core.signals.outputs import uses_stand_in

ROUGH = 0.2
"""An accuracy whose interval is wider makes no headline."""


@dataclass(frozen=True)
class Outlook:
    kind: QueueKind
    split: str
    status: QueueStatus
    remaining: Interval | None
    accuracy: Interval | None
    audited: int
    unknown: int
    """The items with no verdict, or an unsure or disputed one."""
    learnable: int
    """The items whose verdict the model may have learnt."""
    yields: pd.DataFrame
    """Per batch with answers: `batch`, `selection`; `ranked` and `audit`, with their `_finds`."""
    advice: Advice
    because: str
    by_label: int
    """Failures that the pool's own labels show, with no review."""
    stand_in: bool
    """The predictions are a stand-in's, not a user's model's."""

    @property
    def headline(self) -> str:
        if self.advice == "start" and self.status.reviewed:
            return "Review another batch."
        return HEADLINES[self.advice].format(noun=self.kind.name)

    @property
    def figures(self) -> list[tuple[str, str, str]]:
        """The name, the value and the detail of each."""
        status, noun, figures = self.status, self.kind.name.capitalize(), []
        if self.kind.judges_model:
            name = "Accuracy of dlprio's own model" if self.stand_in else "Accuracy on the pool"
            figures.append((name, *accuracy_words(self.accuracy, self.audited)))
        simulated = f", {status.simulated:,} of them simulated" if status.simulated else ""
        reviews = f"in {number(status.reviewed, 'reviews')}{simulated}"
        if self.by_label:
            reviews = f"{self.by_label:,} by the pool's own labels, and {status.found:,} {reviews}"
        figures.append((f"{noun} found", f"{status.found + self.by_label:,}", reviews))
        return [*figures, (f"{noun} still unfound", *self._unfound_words())]

    def _unfound_words(self) -> tuple[str, str]:
        if not self.unknown:
            return "None", "No item waits for review"
        if (rest := self.remaining) is None:
            return NOT_KNOWN
        value, bounds = counts(rest)
        detail = f"{bounds} ({_basis(self.audited)})"
        if rest.high - rest.low > 2 * rest.value + 2:  # the figure would say little
            return f"up to {bounds.rpartition(' ')[2]}", detail
        return f"about {value}", detail


def _basis(audited: int) -> str:
    if not audited:
        return "whatever the items not known may be"
    return f"95% interval, from {number(audited, 'audit verdicts')}"


def accuracy_words(accuracy: Interval | None, audited: int) -> tuple[str, str]:
    """Return the headline and its detail. A rough figure gives only its interval."""
    if accuracy is None:
        return NOT_KNOWN
    (value, bounds), width = shares(accuracy), accuracy.high - accuracy.low
    if not width:
        return value, "Exact: every item's class is known"
    if width > (ROUGH if audited >= FEWEST_AUDITS else ROUGH / 2):
        return NOT_KNOWN[0], f"Anywhere from {bounds} ({_basis(audited)})"
    return value, f"{bounds} ({_basis(audited)})"


def _caveats(accuracy: Accuracy) -> list[str]:
    """Say which of the pool's items do not count as the others do."""
    queue = accuracy.estimates.queue
    broken = int((~queue.outputs().sound).sum()) + queue.dataset.split(queue.split).nan_outputs
    learnable = int(accuracy.estimates.learnable.sum())
    texts = {
        "The accuracy counts {} with NaN outputs as wrong.": broken,
        "The accuracy allows for {} that could not be read being right or wrong.": accuracy.unread,
        "The model gets no credit for {} with a copy in train.": int(accuracy.copies.sum()),
        "The model may have learnt the verdicts on {}, so only later ones speak for it.": learnable,
    }
    return [text.format(number(count, "items")) for text, count in texts.items() if count]


def _yields(served: pd.DataFrame) -> pd.DataFrame:
    seen = served.assign(batch=pd.factorize(served["batch"])[0] + 1)
    # An item that was served twice counts for the batch in which it got its answer.
    seen = seen[seen["judged"] & seen["latest"]]
    kinds = {"ranked": ~seen["audit"], "audit": seen["audit"]}
    kinds |= {f"{name}_finds": flags & seen["find"] for name, flags in kinds.items()}
    return pd.DataFrame(kinds).groupby([seen["batch"], seen["selection"]]).sum().reset_index()


def outlook(queue: ReviewQueue) -> Outlook:
    copies = queue.signals.lookup(COPIES, queue.split) is not None
    return queue.kept("outlook", lambda: _outlook(queue), copies, queue.dataset.splits)


def _outlook(queue: ReviewQueue) -> Outlook:
    estimates, status = Estimates(queue), queue_status(queue)
    rest = estimates.remaining()
    advice, because = advise(estimates, rest)
    if skipped := estimates.skipped_batches:
        because += (
            f" Most audit items of {number(skipped, 'batches', 'batch')} were passed over, so the "
            "estimates leave them out. Answer every tile, the right ones too."
        )
    if unsettled := status.pending + status.disputed:
        because += f" Not counted yet, as pending or disputed: {number(unsettled, 'items')}."
    by_label, accuracy = 0, None
    if queue.kind.judges_model:
        failed = queue.finds(queue.known()) & queue.outputs().sound
        by_label = int((failed & ~queue.verdicts().answers.labels.present).sum())
        accuracy = Accuracy(estimates)
        because = " ".join([because, *_caveats(accuracy)])
    return Outlook(
        queue.kind,
        queue.split,
        status,
        rest,
        accuracy.interval() if accuracy else None,
        estimates.audited,
        int(estimates.unknown.sum()),
        int(estimates.learnable.sum()),
        _yields(estimates.served),
        advice,
        because,
        by_label,
        uses_stand_in(queue.dataset, queue.split),
    )
