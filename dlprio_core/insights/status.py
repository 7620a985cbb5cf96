"""Where a project stands, as plain values."""

from dataclasses import dataclass

from dlprio_core.insights.checks import labelled_predictions, set_aside
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.signals.store import SignalStore


@dataclass(frozen=True)
class SplitStatus:
    items: int
    labelled: int
    set_aside: int
    agreement: float | None
    """The share of given labels that the model predicts, among the `compared` items."""
    compared: int


@dataclass(frozen=True)
class QueueStatus:
    reviewed: int
    found: int
    waiting: int
    simulated: int
    detached: int
    """Verdicts whose item or class is no longer in the split."""
    pending: int
    """Those of the waiting items that have some of their opinions."""
    disputed: int
    set_aside: int


def split_status(signals: SignalStore, split: str) -> SplitStatus:
    given, predicted = labelled_predictions(signals, split)
    compared = len(given) if signals.dataset.task.judged_by == "accuracy" else 0
    return SplitStatus(
        items=len(signals.dataset.split(split)),
        labelled=int(signals.dataset.labels(split).present.sum()),
        set_aside=len(set_aside(signals, split)),
        agreement=float((~given.differs(predicted)).mean()) if compared else None,
        compared=compared,
    )


def queue_status(queue: ReviewQueue) -> QueueStatus:
    history, verdicts = queue.history(), queue.verdicts()
    return QueueStatus(
        reviewed=len(history),
        found=int(history["find"].sum()),
        waiting=int(queue.waiting().sum()),
        simulated=int((history["origin"] == "simulated").sum()),
        detached=len(verdicts.detached),
        pending=len(verdicts.rows_in("pending")),
        disputed=len(verdicts.rows_in("disputed")),
        set_aside=len(set_aside(queue.signals, queue.split)),
    )
