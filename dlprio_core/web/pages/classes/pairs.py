"""The pairs of classes that overlap most."""

import streamlit as st

from dlprio_core.browsing.view import View
from dlprio_core.core.errors import NotReadyError
from dlprio_core.core.files import key_of
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.insights import classes
from dlprio_core.insights.wording import number
from dlprio_core.web.pages.classes import changes
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import frame, item_links, job_panel, markup

SHOWN = 8
WHOLLY = 0.5
"""The share of two classes that cannot be told apart, which fills a bar."""


def draw(server: Server) -> None:
    signals = server.session.signals
    markup.title("Classes that overlap", "The share of a pair's items that pass for the other one.")
    try:
        table = classes.overlap(signals, server.session.store)
    except NotReadyError:
        job_panel.await_scan(server, "A scan finds them, with no review.")
        return
    table = table[table["items"] >= 0.5]
    if table.empty:
        markup.notice("No two classes overlap.", "success")
    count = st.session_state.get("pairs-shown", SHOWN)
    for a, b, share, items in table.head(count).itertuples(index=False):
        key = key_of(a, b, signals.dataset.classes)
        with markup.row(wrap=False):
            markup.bar(
                f"{a} and {b}: {share:.1%}, about {number(round(items), 'items')}",
                min(1, share / WHOLLY),
            )
            if st.button("Open", f"open-{key}", help="See both classes, the doubtful items first"):
                split = classes.class_split(signals)
                if signals.dataset.split(split).has_labels:
                    item_links.go_to(View(split=split, label=(a, b), sort=FAULTS.name))
                item_links.go_to(View(split=split, predicted=(a, b)))
            with st.popover("Merge", key=f"pair-merge-{key}"), frame.showing_errors():
                changes.merge_form(server, key, [a, b])
    if len(table) > count and st.button("Show more pairs"):
        st.session_state["pairs-shown"] = count + SHOWN
        st.rerun()
