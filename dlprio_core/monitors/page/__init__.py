"""The Monitors page. Each of its views has a file."""

import streamlit as st

from dlprio_core.monitors.page import boxes, guard, relations, trying, verdicts
from dlprio_core.monitors.signals.boxes import BOX_VERDICTS
from dlprio_core.web.pages import review
from dlprio_core.web.server.state import current
from dlprio_core.web.widgets import frame, job_panel, markup

VIEWS = {
    "Monitor verdicts": verdicts.draw,
    "Monitor boxes": boxes.draw,
    "Relations": relations.draw,
    "Try an input": trying.draw,
}
NEED_BOXES = (verdicts.draw, boxes.draw)


def draw() -> None:
    server = current()
    header = markup.row()
    with header:
        markup.heading("Monitors")
    if not review.scanned_or_guidance(server):
        return
    obstacle = server.session.signals.obstacle(BOX_VERDICTS, "pool")
    with header:
        first = "Relations" if obstacle else "Monitor verdicts"
        view = markup.switch("View", list(VIEWS), default=first)
        with st.popover("Guard", icon=":material/shield:", key="guard"), frame.showing_errors():
            guard.draw(server)
    needs_boxes = VIEWS[view] in NEED_BOXES
    if needs_boxes and obstacle:
        markup.notice(f"These views show the boxes' verdicts on a pool, but {obstacle}.")
    elif not needs_boxes or job_panel.ensure(server, BOX_VERDICTS, "pool"):
        VIEWS[view](server)
