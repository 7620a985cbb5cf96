"""The Compare page: replay methods against known truth, and show how each did."""

import pandas as pd
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from dlprio_core import demo
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.core.settings import absolute_path
from dlprio_core.exchange import results
from dlprio_core.ranking.registry import rankers_of, ready_rankers
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.simulation.comparison import MEASURES, Comparison
from dlprio_core.web.pages import review
from dlprio_core.web.server import uploads
from dlprio_core.web.server.state import Server, current
from dlprio_core.web.widgets import charts, frame, job_panel, markup, queue_header, upload_field

COLUMNS = {
    "atrc": ("ATRC", "The mean share of reviews that find a failure, up to as many as there are."),
    "apfd": ("APFD", "How early the failures come in the whole order. Random order scores 50."),
    "rauc": ("RAUC", "The area under the localisation curve, over that of the best order."),
    "pobl": ("PoBL(10%)", "The share of all faults that lie in the first tenth of the order."),
    "auc_roc": ("AUC-ROC", "The chance that a fault comes before a sound item."),
    "p_at_k": ("P@K", "The share of faults among as many reviews as there are faults."),
    "first_atrc": ("ATRC before any verdict", "Of the first ranking, never refitted."),
    "first_rauc": ("RAUC before any verdict", "Of the first ranking, never refitted."),
}


def draw() -> None:
    server = current()
    with markup.heading_row(
        "Compare", "Replay each method against known truth. No verdict is stored."
    ):
        kind = queue_header.queue_switch(server)
    queue = review.queue_or_guidance(server, kind)
    if queue is None:
        return
    queue_header.split_switch(server, kind)
    result = Comparison.load(queue)
    if server.work.busy:
        with st.container(border=True):
            job_panel.watch(server.work)
    else:
        job_panel.outcome(server.work, "simulate", queue=queue.name)
    job = server.work.last("simulate", queue=queue.name)
    if result:
        _result(queue, result)
    refused = job is not None and job.error is not None
    with st.expander("Set up a replay", expanded=result is None or refused), frame.showing_errors():
        _form(server, queue, result)


def _form(server: Server, queue: ReviewQueue, last: Comparison | None) -> None:
    titles, reasons = queue_header.ranker_choices(queue)
    usable = [name for name in titles if name not in reasons]
    ready = ready_rankers(queue.signals, queue.kind, queue.split)
    before = last.methods if last else [ranker.name for ranker in ready]
    own_labels = queue.kind.judges_model and queue.dataset.split(queue.split).has_labels
    with st.form(f"simulate-{queue.name}", border=False):
        chosen = [name for name in before if name in usable]
        methods = st.multiselect("Methods", usable, chosen, titles.__getitem__)
        left, middle, right = st.columns([2, 2, 1])
        typed, read_upload, percent = "", None, 0
        if server.is_demo:
            left.caption("The truth is the demo's held-back labels.")
        else:
            typed = left.text_input(
                "Truth file",
                placeholder="Empty: hide the pool's own labels" if own_labels else "truth.csv",
                help="A table of id and label, or any source that has the same ids and labels.",
            )
            with middle:
                read_upload = upload_field.single("Or upload it", f"truth-{queue.name}")
        if queue.kind.judges_model:
            about = "This share of the truth is shown to the rankers before the first batch."
            percent = right.number_input("Labelled at the start, %", 0, 90, 0, 5, help=about)
        submitted = st.form_submit_button("Replay", type="primary", disabled=server.work.busy)
    for reason in reasons.values():
        markup.muted(reason)
    if not submitted:
        return
    if not methods:
        raise DlprioError("Choose at least one method.")
    truth = truth_path(server, queue.split, typed, read_upload() if read_upload else None)
    where = {"queue": queue.name, "split": queue.split, "truth": truth}
    server.start("simulate", **where, methods=methods, labelled=percent / 100)
    st.rerun()


def truth_path(server: Server, split: str, typed: str, upload: UploadedFile | None) -> str | None:
    if server.is_demo:
        return str(demo.truth_file(server.folder, split))
    if upload and typed.strip():
        raise DlprioError("The truth is given twice. Clear the path, or the upload.")
    if upload:
        return str(uploads.save(server.folder, [(upload.name, upload.getvalue())])[0])
    return str(absolute_path(server.roots.path(typed))) if typed.strip() else None


def _result(queue: ReviewQueue, result: Comparison) -> None:
    if not result.is_current(queue):
        stale = "The data, the model or the settings have changed since this replay."
        markup.notice(stale, "warning")
    table, rankers = result.table(), rankers_of(queue.kind, queue.dataset.task)
    titles = {name: rankers[name].title for name in result.methods}
    orders = {titles[name]: result.served[result.methods.index(name)] for name in table["method"]}
    styles = {
        ranker.title: charts.CHANCE_STYLE if name == "random" else charts.line_style(index)
        for index, (name, ranker) in enumerate(rankers.items())
    }
    curves, scores = st.columns([6, 5], border=True)
    with curves:
        if queue.kind.judges_model:
            st.subheader("Test relative coverage", anchor=False)
            charts.show(charts.trc_curves(orders, styles), 430)
        else:
            st.subheader("Localisation curves", anchor=False)
            charts.show(charts.localisation_curves(orders, styles), 430)
    with scores:
        st.subheader("Scores, out of 100", anchor=False)
        _scores(table.assign(method=table["method"].map(titles)), queue.kind)
        with markup.row():
            markup.muted(
                f"{result.reviews:,} simulated reviews per method, against {result.setting}. "
                f"There are {result.served[0].sum():,} {queue.name} "
                f"in {len(result.served[0]):,} items."
            )
            csv = results.csv_bytes(table)
            st.download_button("CSV", csv, f"compare-{queue.name}.csv", "text/csv")


def _scores(table: pd.DataFrame, kind: QueueKind) -> None:
    shown = [name for name in table if name in COLUMNS]
    found = "Found", "In the simulated reviews."
    columns = [("Method", ""), *(COLUMNS[name] for name in shown), found]
    rows = [
        [row["method"], *(f"{100 * row[name]:.1f}" for name in shown), f"{row['found']:,}"]
        for _, row in table.iterrows()
    ]
    markup.score_table(columns, rows, table[next(iter(MEASURES[kind]))].fillna(0).tolist())
