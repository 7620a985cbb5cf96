"""Two versions of the model on the same verdicts."""

import pandas as pd
import streamlit as st

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.insights.outlook import accuracy_words
from dlprio_core.insights.rates import Rates
from dlprio_core.learning.versions import changes as changes_between
from dlprio_core.learning.versions import versions
from dlprio_core.review.audits.accuracy import Accuracy
from dlprio_core.review.audits.versions import Version
from dlprio_core.web.pages.regions import panel
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import exposure_panel, frame, gallery, job_panel, markup


def draw(server: Server, rates: Rates) -> None:
    every, own = versions(rates.queue)
    job = server.work.last("version")
    if job and job.running:
        job_panel.watch(server.work)
    elif job:
        job_panel.outcome(server.work, "version")
    if len(every) < 2:
        markup.notice(
            "Each scan keeps the model's predictions. Once you change the model, or add another "
            "version below, this shows what was fixed and what broke."
        )
    else:
        _compare(server, rates, every, own)
    with st.expander("Add a version", expanded=len(every) < 2), frame.showing_errors():
        _form(server)


def _compare(server: Server, rates: Rates, every: list[Version], own: Version | None) -> None:
    titles = [f"{k}. {v.title}{' (current)' if v is own else ''}" for k, v in enumerate(every, 1)]
    first = next((k for k, version in enumerate(every[:-1]) if version is own), len(every) - 2)
    left, right = st.columns(2)
    before = every[titles.index(left.selectbox("Before", titles, first))]
    after = every[titles.index(right.selectbox("After", titles, len(every) - 1))]
    queue, figures = rates.queue, []
    changes = changes_between(queue, before, after)
    for name, version in (("Accuracy before", before), ("Accuracy after", after)):
        accuracy = Accuracy.of(queue, version)
        figures.append((name, *accuracy_words(accuracy.interval(), accuracy.estimates.audited)))
    fixed = "Fixed", f"{len(changes.fixed):,}", f"{len(changes.still_wrong):,} still wrong"
    markup.figures([*figures, fixed, ("Broke", f"{len(changes.broke):,}", "among the items known")])
    for version in {version.key: version for version in (before, after)}.values():
        exposure_panel.draw(queue, version)
    if len(changes.open):
        with markup.row():
            net, more = len(changes.fixed) - len(changes.broke), len(changes.open)
            markup.muted(
                f"They differ on {more:,} more items, whose class is not known, so the net gain "
                f"is {net - more:+,} to {net + more:+,} items. Review has favoured one "
                "model's mistakes, so the counts flatter the other."
            )
            panel.review_button(server, rates, "Where two versions differ", changes.open, "differ")
    sides = {"Fixed": changes.fixed, "Broke": changes.broke}
    for column, (name, rows) in zip(st.columns(2, border=True), sides.items(), strict=True):
        with column:
            with markup.title_row(name):
                panel.open_button(server, rates, name, rows)
            with st.container(height=290, border=False):
                _gallery(server, rates, rows[: panel.MOST_SHOWN], before, after)


def _gallery(server: Server, rates: Rates, rows: IntArray, before: Version, after: Version) -> None:
    said = {"really": rates.answers.labels, "before": before.predicted, "after": after.predicted}
    texts = pd.DataFrame({name: labels.take(rows).texts() for name, labels in said.items()})
    lines = texts.to_dict("records")
    gallery.draw_rows(server, "pool", rows.tolist(), lines)


def _form(server: Server) -> None:
    with st.form("version", border=False):
        columns = st.columns(4)
        given = {
            "weights": columns[0].text_input("Weights", placeholder="v2.safetensors"),
            "model": columns[1].text_input("Model", placeholder="Empty: the project's own"),
            "outputs": columns[2].text_input("Or its outputs on the pool", placeholder="v2.npz"),
        }
        name = columns[3].text_input("Name", placeholder="Empty: the file's")
        submitted = st.form_submit_button("Add", disabled=server.work.busy)
    if submitted:
        typed = {key: server.roots.path(given[key]) for key in ("weights", "outputs")}
        typed["model"] = server.roots.code("spec", given["model"])
        if not any(typed.values()):
            raise DlprioError("Give the other version's weights, model or outputs.")
        server.start("version", **typed, title=name.strip())
        st.rerun()
