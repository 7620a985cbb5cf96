"""Where a project stands, as plain values."""

from dataclasses import dataclass

from dlprio_core.insights.checks import labelled_predictions, set_aside
from dlprio_core.review.queues.ranked import Desk
from dlprio_core.signals.workspace import Workspace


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


def split_status(workspace: Workspace, split: str) -> SplitStatus:
    labels, predicted = labelled_predictions(workspace, split)
    return SplitStatus(
        items=len(workspace.split(split)),
        labelled=int((workspace.labels(split) >= 0).sum()),
        set_aside=len(set_aside(workspace, split)),
        agreement=float((labels == predicted).mean()) if len(labels) else None,
        compared=len(labels),
    )


def queue_status(desk: Desk) -> QueueStatus:
    history, ledger = desk.history(), desk.ledger()
    return QueueStatus(
        reviewed=len(history),
        found=int(history["find"].sum()),
        waiting=int(desk.waiting().sum()),
        simulated=int((history["origin"] == "simulated").sum()),
        detached=len(ledger.detached),
        pending=len(ledger.rows_in("pending")),
        disputed=len(ledger.rows_in("disputed")),
        set_aside=len(set_aside(desk.workspace, desk.split)),
    )
