"""The Project page once there is data: what was loaded, a preview, and the scan."""

from contextlib import suppress

import numpy as np
import pandas as pd
import streamlit as st

from dlprio_core import demo
from dlprio_core.core.errors import NotReadyError
from dlprio_core.insights import checks, preflight
from dlprio_core.insights.status import split_status
from dlprio_core.review.claims import given_names, output_names
from dlprio_core.signals.embeddings import embedder_name
from dlprio_core.signals.outputs import uses_probe
from dlprio_core.signals.sample import sample_rows
from dlprio_core.signals.workspace import Workspace
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import frame, gallery, job_panel, markup

TITLES = {"train": "Training data", "pool": "Pool"}


def draw(server: Server, asking: bool) -> None:
    """`asking` means that a question about detached verdicts stands above."""
    if server.is_demo:
        markup.notice(demo.data.PLANTED)
    with st.container(border=True), frame.showing_errors():
        _scan_panel(server, asking)
    if server.is_demo and not demo.is_built(server.folder):
        return
    workspace = server.session.workspace
    with frame.showing_errors():
        try:
            classes = workspace.classes
        except NotReadyError:
            return
        for warning in checks.warnings_for(workspace):
            markup.notice(warning, "warning")
        if notice := checks.device_notice(workspace):
            markup.notice(notice, "warning")
        _cards(workspace)
        markup.numbered_chips(classes)
        if seen := preflight.seen(workspace):
            with st.expander("As the model sees them", expanded=server.needs_scan()):
                markup.picture(*seen)
        names = workspace.split_names
        for tab, split in zip(st.tabs([TITLES[name] for name in names]), names, strict=True):
            with tab:
                _preview(server, workspace, split)


def _scan_panel(server: Server, asking: bool) -> None:
    job = server.work.job
    if job and job.running and job.name != "configure":
        job_panel.watch(server.work)
        return
    if asking:
        st.button("Scan again", icon=":material/radar:", on_click=server.scan)
        return
    job_panel.outcome(server.work)
    with st.container(horizontal=True, vertical_alignment="center"):
        try:
            waiting = server.needs_scan()
        except Exception:
            st.button("Scan", on_click=server.scan)
            raise
        if waiting:
            ahead = ""
            with suppress(NotReadyError):
                ahead = preflight.forecast(server.session.workspace)
            markup.muted(f"Check the preview, then scan. {ahead}")
        else:
            markup.muted(
                "Scanned and ready for review. After adding or changing files, scan again."
            )
            splits = server.session.workspace.split_names
            if "pool" in splits and not server.session.workspace.regression:
                st.page_link(
                    "pages/failures.py", label="Review failures", icon=":material/troubleshoot:"
                )
            st.page_link("pages/faults.py", label="Review data faults", icon=":material/label_off:")
        st.button(
            "Scan" if waiting else "Scan again",
            type="primary" if waiting else "secondary",
            icon=":material/radar:",
            on_click=server.scan,
            disabled=server.work.busy,
        )
    if not waiting and not server.work.busy:
        job_panel.offer_mutants(server, "train")


def _cards(workspace: Workspace) -> None:
    names = workspace.split_names
    *columns, model, embedder = st.columns(len(names) + 2, border=True)
    agreements = []
    for column, name in zip(columns, names, strict=True):
        split, facts = workspace.split(name), split_status(workspace, name)
        with column:
            detail = f"{split.source} · {split.format} · {facts.labelled:,} labelled"
            markup.figure(TITLES[name], f"{facts.items:,} items", detail)
        if facts.agreement is not None:
            agreements.append(f"{facts.agreement:.1%} of {facts.compared:,} {name} labels")
    with model:
        spec = workspace.model
        origin = "Stand-in" if uses_probe(workspace, names[0]) else "Outputs alone"
        title = str(spec.code) if spec else origin
        detail = f"Agrees with {' and '.join(agreements)}" if agreements else ""
        if (share := checks.explained_share(workspace, names[0])) is not None:
            detail = f"A regression, with R² {share:.2f} on {names[0]}"
        markup.figure("Model", title, detail)
    with embedder:
        obstacle = workspace.obstacle("embeddings", names[0])
        given = "embeddings" in workspace.split(names[0]).given
        name = "Your own" if given else embedder_name(workspace).rpartition(":")[2]
        detail = f"No embeddings: {obstacle}" if obstacle else "A second view of each item"
        markup.figure("Embedder", "None" if obstacle else name.rpartition("/")[2], detail)


def _preview(server: Server, workspace: Workspace, name: str) -> None:
    split, (known, outputs) = workspace.split(name), checks.outputs_so_far(workspace, name)
    rows, lines = sample_rows(len(split)), []
    wanted = np.isin(known, rows)
    predicted = dict(zip(known[wanted], output_names(workspace, outputs[wanted]), strict=True))
    for row, label in zip(rows, given_names(workspace, name, rows), strict=True):
        guess = predicted.get(row)
        differs = label and guess and label != guess and not workspace.regression
        values = {"label": label, "⚠ model" if differs else "model": guess}
        lines.append({key: text for key, text in values.items() if text})
    gallery.draw(server, gallery.cards(server, name, rows.tolist(), lines))
    for notice in split.notices:
        markup.muted(notice)
    if aside := checks.set_aside(workspace, name):
        with st.expander(f"{len(aside):,} set aside"):
            st.dataframe(pd.DataFrame(aside, columns=["id", "why"]), hide_index=True)
