"""The Project page once there is data: what was loaded, a preview, and the scan."""

from contextlib import suppress

import pandas as pd
import streamlit as st

from dlprio_core import demo
from dlprio_core.core.arrays import places_of_rows
from dlprio_core.core.errors import NotReadyError
from dlprio_core.core.queue_kinds import QUEUE_KINDS
from dlprio_core.insights import checks, preflight
from dlprio_core.insights.status import split_status
from dlprio_core.learning import rounds
from dlprio_core.review.queues.availability import searchable_splits
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.encoders.choice import encoder_of
from dlprio_core.signals.outputs import teacher_of, uses_stand_in
from dlprio_core.signals.preview import sample_rows
from dlprio_core.signals.store import SignalStore
from dlprio_core.web.pages.project import setup
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import frame, gallery, job_panel, markup

TITLES = {"train": "Training data", "pool": "Pool"}


def draw(server: Server, asking: bool) -> None:
    """Draw the preview. `asking` means that a question about detached verdicts stands above."""
    if server.is_demo:
        markup.notice(demo.planted(server.folder))
    with st.container(border=True), frame.showing_errors():
        _scan_panel(server, asking)
    if server.is_demo and not demo.is_built(server.folder):
        return
    signals = server.session.signals
    with frame.showing_errors():
        try:
            classes = signals.dataset.classes
        except NotReadyError:
            return
        for warning in checks.warnings_for(signals):
            markup.notice(warning, "warning")
            setup.mend_buttons(server, warning)
        for notice in (checks.device_notice(signals), checks.embedder_notice(signals)):
            if notice:
                markup.notice(notice, "warning")
        _cards(signals)
        markup.numbered_chips(classes)
        for note in checks.model_notes(signals):
            markup.notice(note)
        if trial := preflight.encoder_trial(signals):
            with st.expander("The encoders that were tried", expanded=server.needs_scan()):
                markup.muted(trial[0])
                st.dataframe(trial[1].loc[:, trial[1].astype(bool).any()], hide_index=True)
        if seen := preflight.seen(signals):
            with st.expander("As the model sees them", expanded=server.needs_scan()):
                markup.picture(*seen)
        names = signals.dataset.split_names
        for tab, split in zip(st.tabs([TITLES[name] for name in names]), names, strict=True):
            with tab:
                _preview(server, signals, split)


def _scan_panel(server: Server, asking: bool) -> None:
    if (job := server.work.current) and job.name != "configure":
        job_panel.watch(server.work)
        if server.work.busy:
            return
    if asking:
        job_panel.scan_button(server, "Scan again")
        return
    job_panel.outcome(server.work, *job_panel.SCANS)
    with markup.row():
        try:
            waiting = server.needs_scan() and not server.is_scanning
        except Exception:
            job_panel.scan_button(server)
            raise
        if waiting:
            ahead = ""
            with suppress(NotReadyError):
                ahead = preflight.forecast(server.session.signals)
            markup.muted(f"Check the preview, then scan. {ahead}")
            job_panel.scan_button(server, type="primary", disabled=server.work.busy)
        else:
            _offer_review(server)
            job_panel.scan_button(server, "Scan again", disabled=server.work.busy)
    if not waiting and not server.work.busy:
        job_panel.offer_mutants(server, "train")


def _offer_review(server: Server) -> None:
    markup.muted("Scanned and ready for review. After adding or changing files, scan again.")
    for kind in QUEUE_KINDS.values():
        if searchable_splits(server.session.dataset, kind):
            st.page_link(f"pages/{kind.name}.py", label=kind.action, icon=":material/troubleshoot:")


def _cards(signals: SignalStore) -> None:
    names = signals.dataset.split_names
    *columns, model, embedder = st.columns(len(names) + 2, border=True)
    agreements = []
    for column, name in zip(columns, names, strict=True):
        split, facts = signals.dataset.split(name), split_status(signals, name)
        with column:
            detail = f"{split.source} · {split.format} · {facts.labelled:,} labelled"
            markup.figure(TITLES[name], f"{facts.items:,} items", detail)
        if facts.agreement is not None:
            agreements.append(f"{facts.agreement:.1%} of {facts.compared:,} {name} labels")
    with model:
        spec = signals.model.spec
        origin = "None of yours" if uses_stand_in(signals.dataset, names[0]) else "Outputs alone"
        title = str(spec.code) if spec else origin
        if adopted := rounds.adopted(signals.dataset.folder, signals.settings):
            title = f"Round {adopted.number}"
        detail = f"Agrees with {' and '.join(agreements)}" if agreements else ""
        if describe_fit := checks.FIT_SLOT.of(signals.dataset.task.plugin):
            detail = describe_fit(signals, names[0]) or detail
        if uses_stand_in(signals.dataset, names[0]):
            own = "from the labels that you give"
            if teacher_of(signals.dataset, names[0]):
                own = "each item from the others' labels"
            detail = f"dlprio predicts {own}. {detail}"
        markup.figure("Model", title, detail)
    with embedder:
        obstacle = signals.obstacle(EMBEDDINGS, names[0])
        given = "embeddings" in signals.dataset.split(names[0]).given
        name = "Your own" if given else encoder_of(signals.dataset).title
        detail = "A second view of each item"
        if checks.embedder_notice(signals):
            detail = f"{name} could not be loaded"
        elif obstacle:
            detail = f"No embeddings: {obstacle.replace('`', '')}"
        markup.figure("Embedder", "None" if obstacle else name, detail)


def _preview(server: Server, signals: SignalStore, name: str) -> None:
    split = signals.dataset.split(name)
    known, outputs = checks.outputs_so_far(signals, name)
    rows, lines = sample_rows(len(split)), []
    given = signals.dataset.labels(name).take(rows)
    predicted = outputs.take(places_of_rows(known, len(split))[rows])
    wrong = given.differs(predicted) & (signals.dataset.task.judged_by == "accuracy")
    for label, guess, differs in zip(given.texts(), predicted.texts(), wrong, strict=True):
        values = {"label": label, "⚠ model" if differs else "model": guess}
        lines.append({key: text for key, text in values.items() if text})
    gallery.draw_rows(server, name, rows.tolist(), lines)
    for notice in checks.notices_for(signals, name):
        markup.muted(notice)
        setup.mend_buttons(server, notice)
    if aside := checks.set_aside(signals, name):
        with st.expander(f"{len(aside):,} set aside"):
            st.dataframe(pd.DataFrame(aside, columns=["id", "why"]), hide_index=True)
