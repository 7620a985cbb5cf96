"""A queue's page: waiting for a scan, the grid, or the summary of a batch."""

from contextlib import suppress

import streamlit as st

from dlprio_core import demo
from dlprio_core.core.errors import DlprioError, NotReadyError, UndecidedError
from dlprio_core.core.progress import Phase
from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.ranking.registry import DEFAULT_METHOD, pending_signals, queues_of, why_unavailable
from dlprio_core.review.batches.leases import why_ended
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.scanning import still_to_come
from dlprio_core.web import grid
from dlprio_core.web.pages.review import early, labelling, summary
from dlprio_core.web.server.state import Server, current
from dlprio_core.web.widgets import job_panel, markup, queue_header


def _ready_queue(server: Server, kind: QueueKind) -> ReviewQueue | None:
    """Return the queue, or None until the split's outputs exist."""
    if server.is_demo and not demo.is_built(server.folder):
        return None
    try:
        queue = server.session.queue(kind, server.split_of(kind))
        queue.outputs()
        for signal in queues_of(queue.dataset.task)[kind].interim.requires:
            queue.signals.get(signal, queue.split)
        building = server.work.busy and server.work.job and server.work.job.name == "demo"
        by_default = queue.ranker.name == DEFAULT_METHOD
        if building and by_default and pending_signals(queue.signals, queue.split, queue.ranker):
            return None  # only seconds away, so a stand-in's batch would be a poor start
        if why_unavailable(queue.signals, queue.split, queue.ranker):  # "Ranking" shows why
            queue = server.session.queue(kind, queue.split, DEFAULT_METHOD)
    except NotReadyError:
        return None
    return queue


def _scan_if_due(server: Server, kind: QueueKind) -> None:
    may_start = server.visitor.is_engineer and server.work.job is None
    if may_start and (server.needs_scan() or server.can_refine()):
        server.scan(first=server.split_of(kind))


def queue_or_guidance(server: Server, kind: QueueKind, titled: bool = True) -> ReviewQueue | None:
    """Return the queue. If it is not ready, draw what stands in the way instead."""
    queue, problem = None, ""
    try:
        server.check_has_data()
        queue = _ready_queue(server, kind)
    except UndecidedError as question:
        problem = question.finding
    except DlprioError as error:
        problem = str(error)
    engineer = server.visitor.is_engineer
    if not problem:
        _scan_if_due(server, kind)
    if queue is None and not titled:
        markup.heading(kind.title, kind.question)
    if queue is None and not engineer:
        markup.notice("This queue is not ready. An engineer can see why on this page.")
    elif problem:
        markup.notice(problem)
        st.page_link(
            "pages/project.py", label="Go to the Project page", icon=":material/folder_open:"
        )
    elif queue is None:
        _wait(server, kind, starts_early=not titled)
    return queue


def scanned_or_guidance(server: Server) -> bool:
    """Return whether there are outputs to show. If not, draw what stands in the way."""
    with suppress(DlprioError):
        signals = server.session.signals
        if any(map(server.session.outputs, signals.dataset.split_names[-1:])):
            return True
    return queue_or_guidance(server, server.first_queue()) is not None


def draw(kind: QueueKind) -> None:
    server = current()
    if so_far := early.queue_so_far(server, kind):
        _scan_if_due(server, kind)
        early.draw(server, so_far)
        return
    queue = queue_or_guidance(server, kind, titled=False)
    if queue is None:
        return
    batch = RankedBatches(queue).held_batch(server.annotator)
    if batch is None:
        _tell_of_lost_batch(server, queue)
        batch = server.scopes.next_batch(queue, server.visitor, None)
    queue_header.draw(server, queue, batch)
    with st.container(key="jobs"):  # always there, so that the grid below keeps its place
        if server.visitor.is_engineer:
            _jobs(server, queue)
    if batch and batch.state == "open":
        if server.refits.job is None:
            server.refit(queue)
        grid.mount(server, batch)
    elif kind.find:
        summary.draw(server, queue, batch)
    else:
        labelling.after_batch(server, server.session.labelling(), batch)


def _tell_of_lost_batch(server: Server, queue: ReviewQueue) -> None:
    name = server.annotator
    own = [b for b in queue.store.batches(queue.name, queue.split) if b.annotator == name]
    if own and (reason := why_ended(queue.store, own[-1])):
        st.toast(reason, duration="long")


def _wait(server: Server, kind: QueueKind, starts_early: bool) -> None:
    if server.is_demo:
        markup.notice(
            f"The demo trains a small model on Fashion-MNIST, once. {demo.planted(server.folder)}"
        )

    def ready() -> bool:
        job = server.work.job
        try:
            if job is not None and job.tracker.phase == Phase.READING:
                return False
            so_far = starts_early and early.queue_so_far(server, kind)
            return bool(so_far or _ready_queue(server, kind))
        except DlprioError:
            return True

    purpose = "The first batch appears once the model has seen every item, or a minute's worth."
    if not kind.find:
        purpose = "The first batch appears once a scan has looked at every item."
    job_panel.await_scan(server, purpose, ready)


def _jobs(server: Server, queue: ReviewQueue) -> None:
    if server.work.current:
        job_panel.watch(server.work)
    if server.work.busy:
        if pending_signals(queue.signals, queue.split, queue.ranker):
            titles = ", ".join(signal.title for signal in still_to_come(queue.signals, queue.split))
            markup.muted(f"Still to come, for better batches after this one: {titles}.")
        return
    if (scan := server.work.last(*job_panel.SCANS)) and scan.error:
        job_panel.outcome(server.work, *job_panel.SCANS)
    waiting = pending_signals(queue.signals, queue.split, queue.ranker)
    if MUTANTS in (*queue.ranker.requires, *queue.ranker.optional) and waiting in ([], [MUTANTS]):
        job_panel.offer_mutants(server, queue.split)
        return
    order = {"signals": [signal.name for signal in waiting], "split": queue.split}
    if waiting and not server.work.find("compute", **order):
        job_panel.outcome(server.work, "compute", **order)
        if st.button(f"Compute what {queue.ranker.title} needs"):
            server.start("compute", **order)
            st.rerun()
