"""The Repair page: fine-tune on the corrected labels, and show what that gained."""

from pathlib import Path

import streamlit as st

from dlprio_core.core.progress import duration
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.learning import repair
from dlprio_core.learning.repair import Repair
from dlprio_core.signals.preview import PREVIEW
from dlprio_core.web.pages import compare, review
from dlprio_core.web.server.state import Server, current
from dlprio_core.web.widgets import buttons, frame, gains, job_panel, markup, upload_field


def draw() -> None:
    server = current()
    markup.heading("Repair", "Fine-tune a copy of the model on the corrected labels.")
    if review.queue_or_guidance(server, FAULTS) is None:
        return
    signals = server.session.signals
    with st.container(border=True), frame.showing_errors():
        if server.work.busy or server.work.find("repair"):
            job_panel.watch(server.work)
        elif reason := repair.obstacle(signals, server.session.store):
            markup.notice(reason)
        else:
            job_panel.outcome(server.work, "repair")
            _form(server)
    if last := repair.last_repair(signals, server.session.store):
        _result(*last)


def _form(server: Server) -> None:
    signals, typed, read_upload = server.session.signals, "", None
    per_item = float(signals.get(PREVIEW, "train").train_seconds)
    epochs = signals.settings.mutants.epochs
    seconds = 2 * epochs * per_item * len(signals.dataset.split("train"))
    markup.muted(
        "A second copy is fine-tuned on the uncorrected labels, so that the gain from more "
        f"training is not credited to the repair. {epochs} epochs of both take about "
        f"{duration(seconds)}. Your files stay as they are."
    )
    with st.form("repair", border=False):
        left, middle, right = st.columns([1, 2, 2])
        epochs = left.number_input("Epochs", 1, 10_000, epochs)
        if server.is_demo:
            middle.caption("It is measured on the demo's held-back labels.")
        else:
            own = signals.dataset.split("pool").has_labels
            typed = middle.text_input(
                "Held-out labels",
                placeholder="Empty: the pool's own labels" if own else "Empty: the audit items",
                help="A table of id and label for the pool. Ranked items cannot serve, since they "
                "were chosen for being hard.",
            )
            with right:
                read_upload = upload_field.single("Or upload them", "held-out")
        submitted = st.form_submit_button("Repair the model", type="primary")
    if submitted:
        upload = read_upload() if read_upload else None
        truth = compare.truth_path(server, "pool", typed, upload)
        server.start("repair", truth=truth, epochs=epochs)
        st.rerun()


def _result(result: Repair, since: str) -> None:
    if since:
        markup.notice(since, "warning")
    level = gains.level_form(result).format
    figures = [
        ("Before", level(result.before), f"{result.measure} of the model that was repaired"),
        ("Control", level(result.control), f"after {result.epochs} more epoch(s), uncorrected"),
        ("Repaired", level(result.repaired), "after as many, with the verdicts applied"),
        ("Gain from the repair", *gains.words(result)),
    ]
    markup.figures(figures)
    markup.notice(result.conclusion, "success" if result.gain_low > 0 else "info")
    with markup.row():
        summary = (
            f"The last repair corrected {result.corrected:,} labels and dropped {result.dropped:,} "
            f"items. It was measured on {result.held_out:,} held-out items."
        )
        if result.leaks_left_out:
            summary += f" Left out as near-copies of training items: {result.leaks_left_out:,}."
        weights = Path(result.weights)
        where = "in" if weights.is_file() else "no longer in"
        markup.muted(f"{summary} Its weights are {where} {weights}.")
        if weights.is_file():
            buttons.download("Download the weights", weights.read_bytes, weights.name, weights.stat)
        st.page_link("pages/retrain.py", label="Adopt it on Retrain")
