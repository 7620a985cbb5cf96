"""The Classes page: which classes overlap, what each holds, and changing them."""

import streamlit as st

from dlprio_core.core.errors import NotReadyError
from dlprio_core.web.pages.classes import changes, listing, pairs
from dlprio_core.web.server.state import current
from dlprio_core.web.widgets import frame, job_panel, markup


def draw() -> None:
    server = current()
    header = markup.heading_row("Classes", "Changes here leave your source files as they are.")
    server.check_has_data()
    try:
        dataset = server.session.settled().dataset
        _ = dataset.classes
    except NotReadyError:
        job_panel.await_scan(server, "The classes appear once a scan has read the data.")
        return
    if not dataset.task.gives_class_logits:
        markup.notice(f"This task is {dataset.task.title}, whose classes cannot be managed here.")
        return
    with header:
        changes.menus(server)
    changes.latest(server)
    changes.proposals(server)
    left, right = st.columns(2, border=True)
    with left, frame.showing_errors():
        pairs.draw(server)
    with right, frame.showing_errors():
        listing.draw(server)
