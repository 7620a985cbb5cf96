"""One input of the user's own, past every monitor."""

from pathlib import Path

import numpy as np
import streamlit as st

from dlprio_core.monitors.page import boxes
from dlprio_core.monitors.running import running_split
from dlprio_core.monitors.signals.boxes import BOX_VERDICTS
from dlprio_core.monitors.signals.violations import policed_split
from dlprio_core.monitors.tried_input import TriedInput, read_tried
from dlprio_core.web.server import uploads
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import gallery, job_panel, markup


def _given(server: Server) -> Path | None:
    """Ask for an input, and keep it in the cache, since it is no part of the project."""
    signals = server.session.signals
    if signals.dataset.modality == "text":
        text = st.text_area("A text to try", height=90)
        named = ("text.txt", text.encode(errors="replace")) if text.strip() else None
    else:
        upload = st.file_uploader(f"An {signals.dataset.modality} file to try")
        named = (upload.name, upload.getvalue()) if upload else None
    return uploads.save(signals.dataset.cache / "tries", [named])[0] if named else None


def draw(server: Server) -> None:
    signals = server.session.signals
    if running_split(signals) is None:
        markup.notice("Trying an input takes a model to run it through.")
    elif (file := _given(server)) is None:
        markup.muted("It goes through the model, the box monitors and every relation.")
    elif (tried := read_tried(signals, file)) is None:
        job_panel.run_once(server, "try", {"file": str(file)}, lambda: False)
    else:
        _result(server, tried)


def _result(server: Server, tried: TriedInput) -> None:
    signals, chosen, outcome = server.session.signals, tried.in_force, tried.boxes
    policed = "All hold" if chosen else "None"
    if broken := [each.title for each in tried.follow_ups if each.broken and each.title in chosen]:
        policed = f"Broken: {', '.join(broken)}"
    verdict, reason = (outcome.verdict.capitalize(), outcome.reason) if outcome else ("None", "")
    markup.figures(
        [
            ("Prediction", tried.original.prediction, ""),
            ("Box monitors", verdict, reason),
            ("Relations in force", policed, ", ".join(chosen)),
        ]
    )
    left, right = st.columns([3, 2]) if outcome else (st.container(), st.container())
    with left:
        figures = ""
        for shown in (tried.original, *tried.follow_ups):
            title = f"{shown.title} ✓" if shown.title in chosen else shown.title
            lines = {"": title, "⚠ model" if shown.broken else "model": shown.prediction}
            figures += gallery.loose(signals.dataset.modality, shown.content, lines)
        gallery.draw(server, figures)
        markup.muted("✓ marks a relation in force, and ⚠ one that is broken.")
    if outcome and (built := signals.lookup(BOX_VERDICTS, policed_split(signals.dataset))):
        with right:
            vector = np.array(outcome.vector, np.float32)
            boxes.leaving(signals.dataset, built.boxes, vector, outcome.predicted)
