"""A queue's page: waiting for a scan, the grid, or the summary of a batch."""

from contextlib import suppress

import streamlit as st

from dlprio_core import demo
from dlprio_core.core.errors import DlprioError, NotReadyError
from dlprio_core.ranking.fitting import why_unavailable
from dlprio_core.review.queues.leases import why_ended
from dlprio_core.review.queues.ranked import Desk
from dlprio_core.web import grid
from dlprio_core.web.pages.review import summary
from dlprio_core.web.server.state import Server, current
from dlprio_core.web.widgets import job_panel, markup, queue_header
from dlprio_core.web.widgets.queue_header import QUESTIONS, TITLES


def _waiting(desk: Desk) -> list[str]:
    """The signals that the ranker requires, and that are still to be computed."""
    return [
        name
        for name in desk.ranker.required(desk.workspace.settings)
        if not desk.workspace.obstacle(name, desk.split)
        and desk.workspace.find(name, desk.split) is None
    ]


def _ready_desk(server: Server, queue: str) -> Desk | None:
    """None until the split's outputs exist."""
    if server.is_demo and not demo.is_built(server.folder):
        return None
    try:
        desk = server.session.desk(queue, server.split_of(queue))
        desk.eligible()
        if queue == "faults":
            desk.workspace.signal("losses", desk.split)
        building = server.work.busy and server.work.job and server.work.job.name == "demo"
        if building and desk.ranker.name == "fused" and _waiting(desk):
            return None  # only seconds away, so a stand-in's batch would be a poor start
        if why_unavailable(desk.workspace, desk.split, desk.ranker):
            desk = server.session.desk(queue, desk.split, "fused")  # "Ranking" shows the reason
    except NotReadyError:
        return None
    return desk


def desk_or_guidance(server: Server, queue: str, titled: bool = True) -> Desk | None:
    """The queue's desk. If it has none yet, draw what stands in the way instead."""
    desk, problem = None, ""
    try:
        if not server.has_data():
            raise DlprioError("This project has no data yet.")
        desk = _ready_desk(server, queue)
    except DlprioError as error:
        problem = str(error)
    engineer = server.visitor.is_engineer
    if engineer and not problem and server.work.job is None and server.needs_scan():
        server.scan()
    if desk is None and not titled:
        markup.heading(TITLES[queue], QUESTIONS[queue])
    if desk is None and not engineer:
        markup.notice("This queue is not ready. An engineer can see why on this page.")
    elif problem:
        markup.notice(problem)
        st.page_link(
            "pages/project.py", label="Go to the Project page", icon=":material/folder_open:"
        )
    elif desk is None:
        _wait(server, queue)
    return desk


def scanned_or_guidance(server: Server) -> bool:
    """Whether there are outputs to show. If not, draw what stands in the way."""
    with suppress(DlprioError):
        workspace = server.session.workspace
        if workspace.split_names and workspace.find("outputs", workspace.split_names[-1]):
            return True
    return desk_or_guidance(server, server.first_queue()) is not None


def draw(queue: str) -> None:
    server = current()
    desk = desk_or_guidance(server, queue, titled=False)
    if desk is None:
        return
    batch = desk.held_batch(server.annotator)
    if batch is None:
        _tell_of_lost_batch(server, desk)
        batch = server.next_batch(desk, None)
    queue_header.draw(server, desk, batch)
    with st.container(key="jobs"):  # always there, so that the grid below keeps its place
        if server.visitor.is_engineer:
            _jobs(server, desk)
    if batch and batch.state == "open":
        if server.refits.job is None:
            server.refit(desk)
        grid.mount(server, batch)
    else:
        summary.draw(server, desk, batch)


def _tell_of_lost_batch(server: Server, desk: Desk) -> None:
    name = server.annotator
    own = [b for b in desk.store.batches(desk.queue, desk.split) if b.annotator == name]
    if own and (reason := why_ended(desk.store, own[-1])):
        st.toast(reason, duration="long")


def _wait(server: Server, queue: str) -> None:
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
    waiting = _waiting(desk)
    if "mutants" in (*desk.ranker.requires, *desk.ranker.optional) and waiting in ([], ["mutants"]):
        job_panel.offer_mutants(server, desk.split)
    elif waiting and st.button(f"Compute what {desk.ranker.title} needs"):
        server.start("compute", signals=waiting, split=desk.split)
        st.rerun()
