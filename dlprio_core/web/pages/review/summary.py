"""After a batch: what it found, the curve so far, and the way on."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import streamlit as st

from dlprio_core.core.answers import SPECIAL_KINDS
from dlprio_core.core.arrays import IntArray
from dlprio_core.insights.outlook import outlook
from dlprio_core.insights.status import QueueStatus, queue_status
from dlprio_core.review.batches.events import undo_last
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.storage.store import Batch
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, charts, gallery, job_panel, markup

REFIT_GRACE_SECONDS = 4
"""A refit that ends this soon is worth waiting for. Otherwise the last ranking serves."""
MOST_FINDS_SHOWN = 60


def draw(server: Server, queue: ReviewQueue, batch: Batch | None) -> None:
    if not server.visitor.is_engineer:
        for_annotator(server, queue, batch)
        return
    history, seen = queue.history(), outlook(queue)
    status, here = seen.status, _own(queue, batch) if batch else history
    way_on(server, queue, batch, status)
    if status.pending or status.disputed:
        counts = f"{status.pending:,} need further opinions, and {status.disputed:,} are disputed"
        markup.muted(f"Of the answered items, {counts}. They do not count in the totals yet.")
    if history.empty:
        if queue.kind.judges_model:
            _known_failures(server, queue)
        return
    _figures(queue.name, here if batch else None, status)
    if status.waiting:
        with markup.row():
            markup.muted(f"{seen.headline} {seen.because}")
            st.page_link("pages/overview.py", label="See the estimates")
    curve, finds = st.columns(2, border=True)
    with curve:
        st.subheader("Finds against reviews", anchor=False)
        charts.show(charts.finds_curve(history["find"].to_numpy(), queue.name), 300)
    with finds:
        st.subheader("What this batch found" if batch else "What was found", anchor=False)
        with st.container(height=300, border=False):
            _gallery(server, queue, here)


def _own(queue: ReviewQueue, batch: Batch) -> pd.DataFrame:
    """Return the annotator's answers on the batch's items, with whether each would be a `find`."""
    verdicts, rows = queue.verdicts(), RankedBatches(queue).items(batch)["row"]
    own = verdicts.current[verdicts.current["annotator"] == batch.annotator]
    return queue.with_finds(own[own["row"].isin(rows)], verdicts)


def for_annotator(server: Server, queue: ReviewQueue, batch: Batch | None) -> None:
    """Show their own work, and nothing that others said; nor, if blind, what the model did."""
    status = queue_status(queue)
    way_on(server, queue, batch, status)
    if batch is None:
        return
    own = _own(queue, batch)
    so_far = int((queue.verdicts().current["annotator"] == batch.annotator).sum())
    figures = [
        ("You answered", f"{len(own):,}", "in this batch"),
        ("So far", f"{so_far:,}", "of your verdicts in this queue"),
        ("Still open", f"{status.waiting:,}", "items, for the whole team"),
    ]
    markup.figures(figures)
    if queue.kind.find and not batch.blind:
        st.subheader("What you found", anchor=False)
        _gallery(server, queue, own)


def way_on(server: Server, queue: ReviewQueue, batch: Batch | None, status: QueueStatus) -> None:
    job = server.refit(queue) if status.waiting else None
    with markup.row():
        if not status.waiting:
            done = "Every item in this queue has been reviewed."
            empty = "Every pool item came with a label, so its failures are known without review."
            if not queue.kind.find:
                done = empty = "Every item of the pool has a label or a verdict."
            markup.notice(done if status.reviewed else empty, "success")
        elif batch is None and (only := server.scopes.selection(queue, server.visitor)):
            markup.notice(f"No item is left to review in: {only.title}.")
        elif batch is None:
            markup.notice("The items that remain are in others' batches, or need others' opinions.")
        elif not server.visitor.is_engineer:
            markup.notice("This batch is saved.", "success")
        elif job and job.running:
            with st.container():
                job_panel.watch(server.refits, cancel=False)
        elif job and job.error:
            markup.notice(f"The refit failed, so the last ranking serves. {job.error}", "warning")
        else:
            fit = queue.fit()
            learnt = f"The ranking has been refitted on {fit.verdicts:,} {queue.kind.examples}."
            plain = fit.ranking.note or "The next batch is ready."
            markup.notice(learnt if fit.verdicts else plain, "success")
        if batch is None:
            return
        st.button("Undo", shortcut="z", on_click=buttons.once(undo_last, queue.store, batch))
        reopen = buttons.once(RankedBatches(queue).reopen, batch)
        st.button("Back to this batch", on_click=reopen)
        if status.waiting:
            go_on = buttons.once(_next_batch, server, queue, batch)
            st.button("Next batch", type="primary", shortcut="Enter", on_click=go_on)


def _next_batch(server: Server, queue: ReviewQueue, batch: Batch) -> None:
    if job := server.refit(queue):
        job.ended.wait(REFIT_GRACE_SECONDS)
    server.scopes.next_batch(queue, server.visitor, replacing=batch)


def _figures(noun: str, here: pd.DataFrame | None, status: QueueStatus) -> None:
    simulated = f", {status.simulated:,} of them simulated" if status.simulated else ""
    title, figures = noun.capitalize(), []
    if here is not None and len(here):
        found, caveat = int(here["find"].sum()), "of chosen items, so not the overall error rate"
        figures.append((f"{title} in this batch", f"{found:,}", f"in {len(here):,} reviews"))
        figures.append(("Yield", f"{found / len(here):.0%}", caveat))
    reviews = f"in {status.reviewed:,} reviews{simulated}"
    figures.append((f"{title} so far", f"{status.found:,}", reviews))
    markup.figures([*figures, ("Not yet reviewed", f"{status.waiting:,}", "items in this queue")])


def _known_failures(server: Server, queue: ReviewQueue) -> None:
    rows = np.flatnonzero(queue.given().differs(queue.claims()))
    if len(rows):
        markup.muted(f"The model disagrees with {len(rows):,} of the pool's given labels.")
        shown = rows[:MOST_FINDS_SHOWN]
        _cards(server, queue, shown, queue.given().take(shown).texts())


def _gallery(server: Server, queue: ReviewQueue, answers: pd.DataFrame) -> None:
    """Show those of these answers that are finds."""
    finds = answers[answers["find"]].head(MOST_FINDS_SHOWN)
    if finds.empty:
        markup.muted("No answer differed from its claim.")
    said = finds["kind"].where(finds["kind"].isin(SPECIAL_KINDS), finds["value"])
    _cards(server, queue, finds["row"].to_numpy(int), said)


def _cards(server: Server, queue: ReviewQueue, rows: IntArray, truths: Iterable[str]) -> None:
    pairs = zip(queue.claims().take(rows).texts(), truths, strict=True)
    lines = [{queue.kind.claimant: claim, "really": truth} for claim, truth in pairs]
    gallery.draw_rows(server, queue.split, rows.tolist(), lines)
