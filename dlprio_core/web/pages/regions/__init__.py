"""The Regions page. Each of its views has a file."""

import streamlit as st

from dlprio_core.insights.rates import Rates
from dlprio_core.web.pages import review
from dlprio_core.web.pages.regions import confusions, distances, found, item_map, slices, versions
from dlprio_core.web.server.state import current
from dlprio_core.web.widgets import markup, queue_header

VIEWS = {
    "Map": item_map.draw,
    "Regions": found.draw,
    "Slices": slices.draw,
    "Confusions": confusions.draw,
    "Kinds of mistake": distances.draw,
    "Versions": versions.draw,
}
OF_FAILURES = ("Kinds of mistake", "Versions")


def draw() -> None:
    server = current()
    header = st.container(horizontal=True, vertical_alignment="center")
    with header:
        markup.heading("Regions")
        views = st.container(width="content")
        queue = queue_header.queue_switch(server)
    if (desk := review.desk_or_guidance(server, queue)) is None:
        return
    if queue == "faults":
        with header:
            queue_header.split_switch(server)
    names = [name for name in VIEWS if queue == "failures" or name not in OF_FAILURES]
    names = [name for name in names if name != "Confusions" or not desk.workspace.regression]
    if st.session_state.get("regions-view") not in names:
        st.session_state["regions-view"] = names[0]
    view = views.segmented_control(
        "View", names, required=True, key="regions-view", label_visibility="collapsed"
    )
    VIEWS[view or names[0]](server, Rates.of(server.session.desk(queue, desk.split, "fused")))
