"""The Items page: a view of a split, in the grid of review."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import streamlit as st

from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.browsing.view import View
from dlprio_core.core.errors import NotReadyError
from dlprio_core.core.queue_kinds import SEARCHES
from dlprio_core.review import selections
from dlprio_core.review.storage.store import new_uid
from dlprio_core.signals.space import best_vectors
from dlprio_core.web import grid
from dlprio_core.web.pages.items import address, filters, searching, sending
from dlprio_core.web.pages.slots import PARTS_SLOT
from dlprio_core.web.server.state import Server, current
from dlprio_core.web.widgets import frame, job_panel, markup

VISIT = "items-visit"


def _visit(catalogue: Catalogue, view: View) -> str:
    """Name the grid, whose items keep their places until the view or the data change."""
    state = view, catalogue.split.key, catalogue.dataset.classes, catalogue.outputs is None
    if st.session_state.get(VISIT, (None, ""))[0] != state or frame.has_just_arrived():
        st.session_state[VISIT] = state, new_uid()
    return str(st.session_state[VISIT][1])


def _open(server: Server, split: str, id: str = "", ids: Sequence[str] = ()) -> None:
    """Show an item and its like, or else just some items."""
    if not ids:
        address.show(View(split=split, like=id))
        return
    dataset = server.session.dataset
    rows = np.flatnonzero(dataset.split(split).ids.isin(ids))
    stored = selections.keep(server.session.store, dataset, {split: rows})
    address.show(View(split=split, selection=stored, title="Picked items"))


def _splits(catalogue: Catalogue, view: View) -> None:
    if len(splits := catalogue.dataset.split_names) > 1:
        bound = address.bound(view, "split", like="", mark=(), column="", value=(), sort="")
        markup.switch("Split", splits, default=view.split, format_func=str.capitalize, **bound)


def _bar(server: Server, catalogue: Catalogue, view: View) -> None:
    searching.controls(catalogue, view)
    with st.popover("Filter", icon=":material/filter_list:", key="filter"), frame.showing_errors():
        filters.draw(server, catalogue, view)
    with st.popover("Sort", icon=":material/sort:", key="sort"), frame.showing_errors():
        filters.sorting(catalogue, view)


def draw() -> None:
    server = current()
    header = markup.heading_row("Items")
    server.check_has_data()
    view = address.read()
    view = view.changed(split=view.split or server.session.dataset.split_names[0])
    try:
        catalogue = Catalogue(server.session, view.split)
    except NotReadyError:
        job_panel.await_scan(server, "The items appear once a scan has read them.")
        return
    parts = PARTS_SLOT.of(catalogue.dataset.task.plugin)
    if parts and catalogue.split.inputs and header.toggle(parts.title, key="parts"):
        with header:
            _splits(catalogue, view)
        parts.draw(server, catalogue)
        return
    with header:
        _splits(catalogue, view)
        _bar(server, catalogue, view)
    with st.container(key="jobs"):  # always there, so that the grid below keeps its place
        filters.summary(catalogue, view)
        if view.like and best_vectors(catalogue.signals, view.split) is None:
            markup.muted("Finding its like takes a scan, and inputs or embeddings.")
        if not searching.is_ready(server, catalogue, view):
            return
        if view.sort not in catalogue.scores and view.sort in SEARCHES:
            job_panel.await_scan(server, "This order needs a scan.")
            return
    visit = _visit(catalogue, view)
    rows = server.views.rows(catalogue, view, visit)
    with header:
        with st.popover("Send to review", key="send"), frame.showing_errors():
            sending.draw(server, catalogue, view, rows)
        about = "Apply the filters and the order again, to what has been answered since"
        st.button("Refresh", help=about, on_click=st.session_state.pop, args=(VISIT, None))
    if len(rows):
        grid.mount_view(server, view, visit, partial(_open, server))
    else:
        markup.notice("No item matches.")
