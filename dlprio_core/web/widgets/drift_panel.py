"""Whether the newest items differ, and the way to review those that differ most."""

import streamlit as st

from dlprio_core.core.queue_kinds import QUEUE_KINDS
from dlprio_core.review.queues.availability import queue_obstacle
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import gallery, item_links, markup

TITLE, SHOWN = "The items that differ most", 8


def draw(server: Server) -> None:
    session = server.session
    if (drift := session.drift()) is None:
        return
    if not drift.differs:
        markup.muted(drift.headline)
        return
    with st.container(border=True):
        markup.lead(drift.headline, drift.because, "warning")
        with markup.title_row(TITLE):
            item_links.open_button(server, TITLE, {"pool": drift.rows})
            for kind in QUEUE_KINDS.values():
                if queue_obstacle(session.dataset, kind, "pool"):
                    continue
                queue = session.queue(kind, "pool")
                waiting = int(queue.waiting()[drift.rows].sum())
                label = f"{'Review' if kind.find else 'Label'} {waiting:,}"
                if waiting and st.button(label, f"drift-{kind.name}", help=kind.question):
                    item_links.open_in_queue(server, queue, TITLE, drift.rows)
        gallery.draw_rows(server, "pool", drift.rows[:SHOWN].tolist())
