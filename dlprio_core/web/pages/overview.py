"""The Overview page: the estimates, the yield per batch, and whether to go on."""

from contextlib import suppress

import streamlit as st

from dlprio_core.core.errors import NotReadyError
from dlprio_core.exchange import report
from dlprio_core.insights.outlook import outlook
from dlprio_core.review.audits import versions
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.signals.groups import GROUPS
from dlprio_core.web.pages import review
from dlprio_core.web.pages.review import labelling
from dlprio_core.web.pages.slots import OVERVIEW_SLOT
from dlprio_core.web.server.state import Server, current
from dlprio_core.web.widgets import buttons, charts, drift_panel, exposure_panel, frame, markup

MODES = {"find": "Find failures", "measure": "Only measure accuracy"}
MEASURING = "Measuring fills each batch of failures with audit items, mostly uncertain ones."
TONES: dict[str, markup.Tone] = {"stop": "success", "clean": "success", "done": "success"}


def draw() -> None:
    server = current()
    about = "How good the model is, what is still unfound, and when to stop."
    header = markup.heading_row("Overview", about)
    if review.queue_or_guidance(server, server.first_queue()) is None:
        return
    queues, labels = server.session.queues(), server.session.labelling_in_use()
    with header:
        with st.popover("Audits", icon=":material/casino:"), frame.showing_errors():
            _settings(server, queues[0] if queues else server.session.labelling())
        buttons.download(
            "Report",
            lambda: report.render(server.session.findings()),
            "dlprio-report.html",
            server.session.findings,
            mime="text/html",
            icon=":material/download:",
            help="One HTML file, for people who never open the app.",
            disabled=any(queue.signals.lookup(GROUPS, queue.split) is None for queue in queues),
        )
    with st.container(), suppress(NotReadyError):
        drift_panel.draw(server)
    if labels:
        with st.container(), suppress(NotReadyError):
            with markup.title_row(labels.kind.title):
                st.page_link(f"pages/{labels.name}.py", label="Label more")
            labelling.progress(server, labels)
    for column, queue in zip(st.columns(len(queues) or 1, gap="medium"), queues, strict=False):
        with column, frame.showing_errors():
            try:
                _queue(server, queue)
            except NotReadyError as waiting:
                markup.notice(str(waiting))


def _queue(server: Server, queue: ReviewQueue) -> None:
    seen = outlook(queue)
    items = len(queue.dataset.split(queue.split))
    with markup.title_row(queue.kind.title, f"{items:,} items in {queue.split}"):
        if seen.status.waiting and queue.split == server.split_of(queue.kind):
            st.page_link(f"pages/{queue.name}.py", label=f"Review {queue.name}")
    markup.figures(seen.figures)
    markup.lead(seen.headline, seen.because, TONES.get(seen.advice, "info"))
    if queue.kind.judges_model:
        exposure_panel.draw(queue, versions.own(queue.signals))
    if of_task := OVERVIEW_SLOT.of(queue.dataset.task.plugin):
        of_task(queue)
    if len(seen.yields):
        with st.container(border=True):
            caveat = "Ranked items are the likeliest finds, so this is not the error rate."
            markup.title("Yield per batch", caveat)
            key = f"yield-{queue.name}-{queue.split}"
            charts.show(charts.yield_bars(seen.yields, queue.name), 270, key)


def _settings(server: Server, queue: ReviewQueue) -> None:
    settings = queue.settings.review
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
        if queue.kind.judges_model:
            index = list(MODES).index(mode)
            mode = st.radio("Aim", list(MODES), index, MODES.__getitem__, help=MEASURING)
        changes = {"audit_share": "auto" if share is None else share / 100, "mode": mode}
        buttons.submit_for_next_batch(server.session, {"review": changes})
