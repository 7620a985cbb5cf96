"""The Traces page. Each of its views has a file."""

import streamlit as st

from dlprio_core import demo
from dlprio_core.core.errors import NotReadyError
from dlprio_core.traces.page import chain_map, detector, generated, testing, walk
from dlprio_core.traces.queues import GeneratedTests
from dlprio_core.traces.signals.state_chain import CHAIN, TRACE_SCORES
from dlprio_core.traces.traced_model import traced_signals, traced_splits
from dlprio_core.web.pages import review
from dlprio_core.web.server.state import Server, current
from dlprio_core.web.widgets import frame, job_panel, markup

VIEWS = {
    "Chain": chain_map.draw,
    "One trace": walk.draw,
    "Coverage": testing.draw,
    "Generated tests": generated.draw,
    "Detector": detector.draw,
}
ABOUT = (
    "This page is for a model that reads its input step by step. It turns the model's hidden "
    "states into a Markov chain, shows each input's way through it, and tests the parts that your "
    "data does not reach. docs/traces.md shows how to trace a cell of your own."
)


def _is_built(server: Server) -> bool:
    signals = traced_signals(server.session.signals)
    try:
        needed = {"train", *traced_splits(signals)}
        return all(signals.lookup(TRACE_SCORES, split) is not None for split in needed)
    except NotReadyError:
        return False


def _obstacle(server: Server) -> str | None:
    try:
        return traced_signals(server.session.signals).obstacle(CHAIN, "train")
    except NotReadyError:  # a second model, which has yet to be tried
        return None


def _build(server: Server) -> None:
    with st.container(border=True):
        if server.work.busy or (server.is_demo and server.is_scanning):
            job_panel.watch(server.work)
            return
        job_panel.outcome(server.work, "traces", "demo")
        markup.muted("The chain takes two passes over train, and one over the pool.")
        if st.button("Build the chain", type="primary"):
            if server.is_demo:
                server.scan()
            else:
                server.start("traces")
            st.rerun()


def _grid(server: Server) -> None:
    settings = server.session.settings.traces
    with st.form("grid", border=False):
        k = st.number_input("k: principal axes", 1, 8, settings.k)
        m = st.number_input("m: intervals per axis", 1, None, settings.m)
        if st.form_submit_button("Rebuild", disabled=server.work.busy):
            server.start("traces", k=k, m=m)
            st.rerun()


def draw() -> None:
    server = current()
    header = markup.row()
    other = server.exists() and server.session.settings.traces.model
    with header:
        markup.heading("Traces", f"Of {other.rpartition('/')[2]}, a second model" if other else "")
    if not review.scanned_or_guidance(server):
        return
    training = server.is_demo and not (other and demo.has_lstm(server.folder))
    if not training and (obstacle := _obstacle(server)):
        markup.lead(f"There are no traces, since {obstacle}.", ABOUT)
        return
    if training or not _is_built(server):
        _build(server)
        return
    session = server.session
    if "traces-view" not in st.session_state:
        tests = GeneratedTests.of(session.signals, session.store)
        held = tests and tests.held_batch(server.annotator)
        st.session_state["traces-view"] = "Generated tests" if held else "Chain"
    with header:
        view = markup.switch("View", list(VIEWS), key="traces-view")
        with st.popover("Grid", icon=":material/grid_on:"), frame.showing_errors():
            _grid(server)
    if job := server.work.last("traces"):
        if job.running:
            job_panel.watch(server.work, key="grid")
        else:
            job_panel.outcome(server.work, "traces")
    VIEWS[view](server, traced_signals(session.signals))
