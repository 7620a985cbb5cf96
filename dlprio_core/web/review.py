"""A queue's page: waiting for a scan, the grid, or the summary of a batch."""

import streamlit as st

from dlprio_core import demo
from dlprio_core.analysis.status import queue_status
from dlprio_core.errors import DlprioError, NotReadyError
from dlprio_core.rankers import RANKERS, find_ranker
from dlprio_core.review.desk import DEFAULT_SPLITS, Desk
from dlprio_core.review.fitting import why_unavailable
from dlprio_core.review.store import Batch
from dlprio_core.web import frame, grid, job_panel, markup, summary
from dlprio_core.web.server import Server, current

TITLES = {"failures": "Failures", "faults": "Data faults"}
QUESTIONS = {"failures": "Is the model's prediction right?", "faults": "Is the given label right?"}


def _ready_desk(server: Server, queue: str) -> Desk | None:
    """None until the split's outputs exist."""
    if server.is_demo and not demo.is_built(server.folder):
        return None
    try:
        has_train = "train" in server.session.workspace.split_names
        desk = server.session.desk(queue, DEFAULT_SPLITS[queue] if has_train else "pool")
        desk.eligible()
        if why_unavailable(desk.workspace, desk.split, desk.ranker):
            desk = server.session.desk(queue, desk.split, "fused")  # "Ranking" shows the reason
    except NotReadyError:
        return None
    return desk


def draw(queue: str) -> None:
    server = current()
    try:
        if not server.has_data():
            raise DlprioError("This project has no data yet.")
        desk = _ready_desk(server, queue)
    except DlprioError as error:
        markup.heading(TITLES[queue], QUESTIONS[queue])
        markup.notice(str(error))
        st.page_link(
            "pages/project.py", label="Go to the Project page", icon=":material/folder_open:"
        )
        return
    if server.work.job is None and server.needs_scan():
        server.scan()
    if desk is None:
        _wait(server, queue)
        return
    batch = desk.held_batch(server.annotator) or desk.open_batch(server.annotator, None)
    _header(server, desk, batch)
    with st.container(key="jobs"):  # always there, so that the grid below keeps its place
        _jobs(server, desk)
    if batch and batch.state == "open":
        if server.refits.job is None:
            server.refit(desk)
        grid.mount(server, batch)
    else:
        summary.draw(server, desk, batch)


def _wait(server: Server, queue: str) -> None:
    markup.heading(TITLES[queue], QUESTIONS[queue])
    if server.is_demo:
        markup.notice(f"The demo trains a small model on Fashion-MNIST, once. {demo.data.PLANTED}")

    def ready() -> bool:
        job = server.work.job
        try:
            reading = job is not None and job.tracker.step.startswith("Reading")
            return not reading and _ready_desk(server, queue) is not None
        except DlprioError:
            return True

    with st.container(border=True):
        if server.work.busy:
            job_panel.watch(server.work, ready)
        else:
            job_panel.outcome(server.work)
            markup.muted("The first batch appears once the model has seen every item.")
            st.button("Scan", type="primary", icon=":material/radar:", on_click=server.scan)


def _jobs(server: Server, desk: Desk) -> None:
    if server.work.busy:
        job_panel.watch(server.work)
        return
    if server.work.job and server.work.job.error:
        job_panel.outcome(server.work)
    waiting = [
        name
        for name in desk.ranker.requires
        if not desk.workspace.obstacle(name, desk.split)
        and desk.workspace.find(name, desk.split) is None
    ]
    if "mutants" in (*desk.ranker.requires, *desk.ranker.optional):
        job_panel.offer_mutants(server, desk.split)
    elif waiting and st.button(f"Compute what {desk.ranker.title} needs"):
        server.start("compute", signals=waiting, split=desk.split)
        st.rerun()


def _header(server: Server, desk: Desk, batch: Batch | None) -> None:
    facts = [QUESTIONS[desk.queue]]
    if batch:
        served = [b.uid for b in desk.store.batches(desk.queue, desk.split)]
        ranked = f"Batch {served.index(batch.uid) + 1}, ranked by "
        ranked += find_ranker(desk.queue, batch.ranked_by).title
        facts.append(
            ranked + (f", refitted on {batch.fitted_on:,} verdicts" if batch.fitted_on else "")
        )
    with st.container(horizontal=True, vertical_alignment="center"):
        markup.heading(TITLES[desk.queue], "  ·  ".join(facts))
        if server.is_demo:
            _presenter(server, desk, batch)
        with st.popover("Ranking", icon=":material/tune:"), frame.showing_errors():
            _settings(server, desk, batch)


def _presenter(server: Server, desk: Desk, batch: Batch | None) -> None:
    if batch and batch.state == "open":
        st.button(
            "Simulate answers",
            icon=":material/fast_forward:",
            help="Answer the rest of this batch from the held-back truth, marked as simulated.",
            on_click=demo.answer_from_truth,
            args=(desk, batch),
        )
    with st.popover("Demo", icon=":material/info:", key=f"demo-{server.token}"):
        markup.muted(f"The images are from Fashion-MNIST, by Zalando Research. {demo.data.PLANTED}")
        st.button("Reset the demo", help="Forgets every verdict.", on_click=server.reset_demo)


def _settings(server: Server, desk: Desk, batch: Batch | None) -> None:
    if batch and batch.note:
        markup.notice(batch.note)
    rankers = RANKERS[desk.queue]
    reasons = {r.name: why_unavailable(desk.workspace, desk.split, r) for r in rankers}
    usable = {r.name: r for r in rankers if r is desk.ranker or not reasons[r.name]}
    with st.form(f"settings-{desk.queue}", border=False):
        method = st.selectbox(
            "Method",
            list(usable),
            list(usable).index(desk.ranker.name),
            lambda name: usable[name].title,
        )
        size = st.number_input("Batch size", 1, 2000, desk.workspace.settings.review.batch_size, 50)
        if st.form_submit_button("Use from the next batch"):
            server.session.set({"review": {f"{desk.queue}_method": method, "batch_size": size}})
            st.rerun()
    markup.muted(f"{desk.ranker.title}: {desk.ranker.summary}.")
    for ranker in rankers:
        if reasons[ranker.name]:
            markup.muted(f"{ranker.title} is unavailable: {reasons[ranker.name]}.")
    if detached := queue_status(desk).detached:
        markup.muted(f"{detached:,} stored verdicts are about items or classes that have gone.")
