"""A queue's page while the scan is still on its way through the split."""

import streamlit as st

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.queues.early import EarlyQueue
from dlprio_core.web import grid
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, job_panel, markup


def queue_so_far(server: Server, kind: QueueKind) -> EarlyQueue | None:
    """Return the queue over what is scanned so far, if the split is only partly scanned."""
    try:
        return EarlyQueue.of(server.session.queue(kind, server.split_of(kind)))
    except DlprioError:  # the usual page says what stands in the way
        return None


def draw(server: Server, queue: EarlyQueue) -> None:
    """Offer a batch of the items scanned so far, or show the one in hand."""
    batches = RankedBatches(queue)
    batch = batches.held_batch(server.annotator)
    reviewing = batch is not None and batch.state == "open"
    blind = queue.team.blind and queue.kind.claim == "predicted"
    markup.heading_row(queue.kind.title, "What is it?" if blind else queue.kind.question)
    with st.container(key="jobs"):
        if server.visitor.is_engineer:
            job_panel.await_scan(
                server,
                "The scan has stopped. It carries on from where it was.",
                lambda: not reviewing and queue_so_far(server, queue.kind) is None,
            )
    if batch and reviewing:
        grid.mount(server, batch)
        return
    scanned = queue.outputs().sound
    if not queue.waiting().any():
        markup.notice("Nothing that is scanned so far needs a review.")
        return
    markup.notice(
        f"{'That batch is saved. ' if batch else ''}You can start before the scan ends. "
        f"{queue.ranker.title} ranks {scanned.sum():,} of the {len(scanned):,} items so far, so "
        "later batches will find more."
    )
    st.button(
        "Next batch" if batch else "Start on these",
        type="primary",
        shortcut="Enter",
        on_click=buttons.once(batches.open_batch, server.annotator, batch),
    )
