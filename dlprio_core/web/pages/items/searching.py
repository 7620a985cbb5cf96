"""The search box, and getting ready what a search by meaning needs."""

import streamlit as st

from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.browsing.view import View
from dlprio_core.signals.meanings import MEANINGS, query_of, saved_vector
from dlprio_core.web.pages.items import address
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import job_panel, markup

PATIENCE_SECONDS = 1.5
"""A loaded encoder answers within this, so no progress bar need flash by."""


def controls(catalogue: Catalogue, view: View) -> None:
    has_meaning = not MEANINGS.obstacle(catalogue.signals, catalogue.name)
    prompt = "Search the texts" if catalogue.split.modality == "text" else "Search ids and columns"
    st.text_input(
        "Search",
        view.search,
        placeholder="Describe what you look for" if view.by == "meaning" else prompt,
        icon=":material/search:",
        label_visibility="collapsed",
        width=250,
        **address.bound(view, "search", like="", sort="", reverse=False),
    )
    if has_meaning:
        ways, bound = ["words", "meaning"], address.bound(view, "by")
        markup.switch("Search by", ways, default=view.by, format_func=str.capitalize, **bound)


def is_ready(server: Server, catalogue: Catalogue, view: View) -> bool:
    """Return whether the view's search can be answered. If not, show how its preparation goes."""
    if view.by != "meaning":
        return True
    runner, dataset = server.searches, catalogue.dataset
    if not job_panel.ensure(server, MEANINGS, view.split):
        return False
    # With no words yet, any will do: they load the encoder while the person types.
    query = query_of(catalogue.signals, view.split, view.search.strip() or "something")
    if not view.search.strip():
        if runner.job is None:
            runner.start("query", server.folder, server.device, query=list(query))
        return True
    if saved_vector(dataset, query) is not None:
        return True
    last = runner.last("query", query=list(query))
    if last and last.error:
        job_panel.outcome(runner, "query", query=list(query))
        if not st.button("Try again"):
            return False
    if job := runner.start("query", server.folder, server.device, query=list(query)):
        job.ended.wait(PATIENCE_SECONDS)
    if saved_vector(dataset, query) is not None:
        return True
    job_panel.watch(runner, cancel=False)
    return False
