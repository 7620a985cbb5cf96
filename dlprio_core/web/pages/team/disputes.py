"""Adjudication, in the same grid as review."""

import streamlit as st

from dlprio_core.review.batches.adjudication import Adjudication
from dlprio_core.review.storage.store import Batch
from dlprio_core.web import grid
from dlprio_core.web.pages import review
from dlprio_core.web.pages.team import rulings
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import markup


def _queues(server: Server) -> list[Adjudication]:
    signals, store = server.session.signals, server.session.store
    return [Adjudication(signals, store, split) for split in signals.dataset.split_names]


def held_batch(server: Server) -> Batch | None:
    return next(filter(None, (q.held_batch(server.annotator) for q in _queues(server))), None)


def draw(server: Server) -> None:
    if not review.scanned_or_guidance(server):
        return
    if batch := held_batch(server):
        grid.mount(server, batch)
        return
    if late := sum(queue.kept_as_opinions(server.annotator) for queue in _queues(server)):
        markup.notice(
            f"On {late:,} of the items in your last batch, the opinions had changed before your "
            "answer arrived. There it counts as one more opinion, and not as a ruling.",
            "warning",
        )
    _offer(server)
    rulings.undo_button(server, "Adjudicate")


def _offer(server: Server) -> None:
    waiting = {queue: count for queue in _queues(server) if (count := len(queue.waiting()))}
    if not waiting:
        markup.notice("No item is disputed, and nobody is unsure of one.", "success")
        return
    markup.muted(
        "These items are tied, short of a quorum, or unsure. Each shows who said what. Your answer "
        "outranks theirs; if you are unsure too, the item stays so and leaves this queue."
    )
    for queue, count in waiting.items():
        if st.button(f"Adjudicate {count:,} in {queue.split}", type="primary"):
            if queue.open_batch(server.annotator):
                st.rerun()
            markup.notice("Another engineer has them in a batch.")
