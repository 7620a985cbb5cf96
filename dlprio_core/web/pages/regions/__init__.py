"""The Regions page. Each of its views has a file."""

import streamlit as st

from dlprio_core.insights.rates import Rates
from dlprio_core.ranking.registry import DEFAULT_METHOD
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.web.pages import review
from dlprio_core.web.pages.regions import found, item_map, slices, versions
from dlprio_core.web.pages.slots import VIEWS_SLOT, RegionsView
from dlprio_core.web.server.state import current
from dlprio_core.web.widgets import markup, queue_header


def _views(queue: ReviewQueue) -> dict[str, RegionsView]:
    every = [
        RegionsView("Map", item_map.draw),
        RegionsView("Regions", found.draw),
        RegionsView("Slices", slices.draw),
        *VIEWS_SLOT.parts(queue.dataset.task.plugin),
        RegionsView("Versions", versions.draw, of_models=True),
    ]
    return {view.title: view for view in every if queue.kind.judges_model or not view.of_models}


def draw() -> None:
    server = current()
    header = markup.heading_row("Regions")
    with header:
        views = st.container(width="content")
        kind = queue_header.queue_switch(server)
    if (queue := review.queue_or_guidance(server, kind)) is None:
        return
    with header:
        queue_header.split_switch(server, kind)
    offered = _views(queue)
    names = list(offered)
    if st.session_state.get("regions-view") not in names:
        st.session_state["regions-view"] = names[0]
    with views:
        view = offered[markup.switch("View", names, key="regions-view")]
    view.draw(server, Rates.of(server.session.queue(kind, queue.split, DEFAULT_METHOD)))
