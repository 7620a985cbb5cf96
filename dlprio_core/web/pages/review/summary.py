"""After a batch: what it found, the curve so far, and the way on."""

import numpy as np
import pandas as pd
import streamlit as st

from dlprio_core.core.answers import CODES
from dlprio_core.insights.outlook import outlook
from dlprio_core.insights.status import QueueStatus, queue_status
from dlprio_core.review.claims import given_names, predicted_names
from dlprio_core.review.findings import is_failure
from dlprio_core.review.queues.events import undo_last
from dlprio_core.review.queues.ranked import Desk
from dlprio_core.review.storage.store import Batch
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, charts, gallery, job_panel, markup

REFIT_GRACE_SECONDS = 4
"""A refit that ends this soon is worth waiting for. Otherwise the last ranking serves."""
MOST_FINDS_SHOWN = 60


def draw(server: Server, desk: Desk, batch: Batch | None) -> None:
    if not server.visitor.is_engineer:
        _for_annotator(server, desk, batch)
        return
    history, seen = desk.history(), outlook(desk)
    status, here = seen.status, _own(desk, batch) if batch else history
    _way_on(server, desk, batch, status)
    if status.pending or status.disputed:
        counts = f"{status.pending:,} need further opinions, and {status.disputed:,} are disputed"
        markup.muted(f"Of the answered items, {counts}. They do not count in the totals yet.")
    if history.empty:
        if desk.queue == "failures":
            _known_failures(server, desk)
        return
    _figures(desk.queue, here if batch else None, status)
    if status.waiting:
        with st.container(horizontal=True, vertical_alignment="center"):
            markup.muted(f"{seen.headline} {seen.because}")
            st.page_link("pages/overview.py", label="See the estimates")
    curve, finds = st.columns(2, border=True)
    with curve:
        st.subheader("Finds against reviews", anchor=False)
        charts.show(charts.finds_curve(history["find"].to_numpy(), desk.queue), 300)
    with finds:
        st.subheader("What this batch found" if batch else "What was found", anchor=False)
        with st.container(height=300, border=False):
            _gallery(server, desk, here[here["find"]].head(MOST_FINDS_SHOWN))


def _own(desk: Desk, batch: Batch) -> pd.DataFrame:
    """The annotator's answers on the batch's items, with whether each would be a `find`."""
    current = desk.ledger().current
    own = current[current["row"].isin(desk.items(batch)["row"])]
    own = own[own["annotator"] == batch.annotator]
    return own.assign(find=desk.is_find(own["row"].to_numpy(), own["code"].to_numpy()))


def _for_annotator(server: Server, desk: Desk, batch: Batch | None) -> None:
    """Their own work, and nothing of what others said; nor, if blind, of what the model did."""
    status = queue_status(desk)
    _way_on(server, desk, batch, status)
    if batch is None:
        return
    own = _own(desk, batch)
    so_far = int((desk.ledger().current["annotator"] == batch.annotator).sum())
    figures = [
        ("You answered", f"{len(own):,}", "in this batch"),
        ("So far", f"{so_far:,}", "of your verdicts in this queue"),
        ("Still open", f"{status.waiting:,}", "items, for the whole team"),
    ]
    markup.figures(figures)
    if not batch.blind:
        st.subheader("What you found", anchor=False)
        _gallery(server, desk, own[own["find"]].head(MOST_FINDS_SHOWN))


def _way_on(server: Server, desk: Desk, batch: Batch | None, status: QueueStatus) -> None:
    job = server.refit(desk) if status.waiting else None
    with st.container(horizontal=True, vertical_alignment="center"):
        if not status.waiting:
            done = "Every item in this queue has been reviewed."
            empty = "Every pool item came with a label, so its failures are known without review."
            markup.notice(done if status.reviewed else empty, "success")
        elif batch is None and (only := server.selection(desk)):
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
            fit = desk.fitter.fit(desk.ledger().answers)
            learnt = f"The ranking has been refitted on {fit.verdicts:,} verdicts."
            plain = fit.ranking.note or "The next batch is ready."
            markup.notice(learnt if fit.verdicts else plain, "success")
        if batch is None:
            return
        st.button("Undo", shortcut="z", on_click=buttons.once(undo_last, desk.store, batch))
        reopen = buttons.once(desk.store.touch_batch, batch.uid, "open")
        st.button("Back to this batch", on_click=reopen)
        if status.waiting:
            st.button(
                "Next batch",
                type="primary",
                shortcut="Enter",
                on_click=buttons.once(_next_batch, server, desk, batch),
            )


def _next_batch(server: Server, desk: Desk, batch: Batch) -> None:
    if job := server.refit(desk):
        job.ended.wait(REFIT_GRACE_SECONDS)
    server.next_batch(desk, replacing=batch)


def _figures(noun: str, here: pd.DataFrame | None, status: QueueStatus) -> None:
    simulated = f", {status.simulated:,} of them simulated" if status.simulated else ""
    figures = [
        (
            f"{noun.capitalize()} so far",
            f"{status.found:,}",
            f"in {status.reviewed:,} reviews{simulated}",
        ),
        ("Not yet reviewed", f"{status.waiting:,}", "items in this queue"),
    ]
    if here is not None and len(here):
        found = int(here["find"].sum())
        figures[:0] = [
            (f"{noun.capitalize()} in this batch", f"{found:,}", f"in {len(here):,} reviews"),
            (
                "Yield",
                f"{found / len(here):.0%}",
                "of chosen items, so not the overall error rate",
            ),
        ]
    markup.figures(figures)


def _known_failures(server: Server, desk: Desk) -> None:
    labels = desk.workspace.labels(desk.split)
    rows = np.flatnonzero(is_failure(labels, desk.predicted()))
    if len(rows):
        markup.muted(f"The model disagrees with {len(rows):,} of the pool's given labels.")
        shown = rows[:MOST_FINDS_SHOWN]
        given = given_names(desk.workspace, desk.split, shown)
        _gallery(server, desk, pd.DataFrame({"row": shown, "kind": "class", "value": given}))


def _gallery(server: Server, desk: Desk, finds: pd.DataFrame) -> None:
    if finds.empty:
        markup.muted("No answer differed from its claim.")
    workspace, rows, faults = desk.workspace, finds["row"].to_numpy(), desk.queue == "faults"
    claims = (given_names if faults else predicted_names)(workspace, desk.split, rows)
    lines = [
        {
            "label" if faults else "model": claim,
            "really": find.kind if find.kind in CODES else find.value,
        }
        for claim, find in zip(claims, finds.itertuples(), strict=True)
    ]
    gallery.draw(server, gallery.cards(server, desk.split, rows.tolist(), lines))
