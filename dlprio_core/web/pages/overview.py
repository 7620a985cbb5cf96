"""The Overview page: the estimates, the yield per batch, and whether to go on."""

from functools import partial

import streamlit as st

from dlprio_core.core.errors import NotReadyError
from dlprio_core.exchange import report
from dlprio_core.insights.outlook import outlook
from dlprio_core.review.audits import versions
from dlprio_core.review.queues.ranked import Desk
from dlprio_core.web.pages import review
from dlprio_core.web.server.state import Server, current
from dlprio_core.web.widgets import charts, exposure_panel, frame, markup
from dlprio_core.web.widgets.queue_header import TITLES

MODES = {"find": "Find failures", "measure": "Only measure accuracy"}
TONES: dict[str, markup.Tone] = {"stop": "success", "clean": "success", "done": "success"}


def draw() -> None:
    server = current()
    header = st.container(horizontal=True, vertical_alignment="center")
    with header:
        markup.heading(
            "Overview", "How good the model is, what is still unfound, and when to stop."
        )
    if review.desk_or_guidance(server, server.first_queue()) is None:
        return
    desks = server.session.desks()
    with header:
        with st.popover("Audits", icon=":material/casino:"), frame.showing_errors():
            _settings(server, desks[0])
        st.download_button(
            "Report",
            partial(_report, server),
            "dlprio-report.html",
            "text/html",
            icon=":material/download:",
            help="One HTML file, for people who never open the app.",
            disabled=any(desk.workspace.find("groups", desk.split) is None for desk in desks),
        )
    for column, desk in zip(st.columns(len(desks), gap="medium"), desks, strict=True):
        with column, frame.showing_errors():
            try:
                _queue(server, desk)
            except NotReadyError as waiting:
                markup.notice(str(waiting))


def _report(server: Server) -> bytes:
    return report.render(server.session.desks("fused"))


def _queue(server: Server, desk: Desk) -> None:
    seen = outlook(desk)
    items = len(desk.workspace.split(desk.split))
    with st.container(horizontal=True, vertical_alignment="center"):
        markup.title(TITLES[desk.queue], f"{items:,} items in {desk.split}")
        if seen.status.waiting and desk.split == server.split_of(desk.queue):
            st.page_link(f"pages/{desk.queue}.py", label=f"Review {desk.queue}")
    markup.figures(seen.figures)
    markup.lead(seen.headline, seen.because, TONES.get(seen.advice, "info"))
    if desk.queue == "failures":
        exposure_panel.draw(desk, versions.own(desk.workspace))
    if len(seen.yields):
        with st.container(border=True):
            markup.title(
                "Yield per batch",
                "Ranked items are the likeliest finds, so this is not the error rate.",
            )
            key = f"yield-{desk.queue}-{desk.split}"
            charts.show(charts.yield_bars(seen.yields, desk.queue), 270, key)


def _settings(server: Server, desk: Desk) -> None:
    if st.session_state.pop("audits-saved", False):
        st.toast("Saved. It applies from the next batch.")
    settings = desk.workspace.settings.review
    markup.muted(
        "Each batch hides some items that were drawn at random. The estimates rest on those."
    )
    with st.form("audits", border=False):
        share = st.number_input(
            "Audit items, % of a batch",
            0.0,
            100.0,
            None if settings.audit_share == "auto" else 100.0 * settings.audit_share,
            5.0,
            "%g",
            placeholder="Empty: 10, rising as the yield falls",
        )
        mode: str = settings.mode
        if desk.queue == "failures":
            about = (
                "Measuring fills each batch of failures with audit items, mostly uncertain ones."
            )
            index = list(MODES).index(mode)
            mode = st.radio("Aim", list(MODES), index, MODES.__getitem__, help=about)
        if st.form_submit_button("Use from the next batch"):
            chosen = "auto" if share is None else share / 100
            server.session.set({"review": {"audit_share": chosen, "mode": mode}})
            st.session_state["audits-saved"] = True
            st.rerun()
