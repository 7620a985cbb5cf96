"""The adversarial detector: how well it does, and the items that it doubts most."""

import numpy as np
import pandas as pd
import streamlit as st

from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces import reports
from dlprio_core.traces.signals.detection import DETECTION
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import gallery, job_panel, markup

MOST_SHOWN = 22
NAMES = {"fgsm": "FGSM", "bim": "BIM", "deepfool": "DeepFool"}
AUROCS = {
    "auroc": ("AUROC", "Successful attacks against untouched inputs."),
    "softmax_auroc": ("By softmax", "The same, by the top probability alone."),
    "auroc_noisy": ("Against noisy inputs", "Against harmless noise of the attack's size."),
    "softmax_auroc_noisy": ("By softmax", "The same, by the top probability alone."),
}


def _table(table: pd.DataFrame) -> None:
    rows = []
    for row in table.itertuples():
        name = NAMES.get(row.attack, row.attack.capitalize())
        attack = name if pd.isna(row.epsilon) else f"{name} at {row.epsilon:g}"
        grid = "Too few" if pd.isna(row.k) else f"({row.k}, {row.m})"
        values = (getattr(row, key) for key in AUROCS)
        aurocs = ["" if pd.isna(value) else f"{value:.3f}" for value in values]
        rows.append([attack, f"{row.succeeded:,} of {row.tried:,}", grid, *aurocs])
    chosen = "(k, m)", "Chosen on the other half of the items."
    titles = [("Attack", ""), ("Succeeded", ""), chosen, *AUROCS.values()]
    markup.score_table(titles, rows, table["auroc"].fillna(0).tolist())


def draw(server: Server, signals: SignalStore) -> None:
    if (detection := signals.lookup(DETECTION, "train")) is None:
        with st.container(border=True):
            markup.muted(
                "An attacked input's trace is unlike those of the class that it is taken for. "
                "This attacks the model, fits a detector on half of the attacks, and scores it on "
                "the rest."
            )
            if server.work.busy:
                job_panel.watch(server.work)
                return
            job_panel.outcome(server.work, "detect")
            st.button("Fit the detector", type="primary", on_click=server.start, args=("detect",))
        return
    with st.container(border=True):
        _table(reports.detection_table(signals))
        markup.muted(
            "An AUROC near 0.5 against noisy inputs means that it detects any disturbance, and "
            "not attacks."
        )
    split = signals.dataset.split_names[-1]
    rows = np.argsort(-detection.scores, kind="stable")[:MOST_SHOWN]
    markup.title(f"The items of {split} that look most adversarial")
    names = signals.get(OUTPUTS, split).predictions.take(rows).texts()
    said = zip(names, detection.scores[rows], strict=True)
    lines = [{"model": name, "score": f"{score:.2f}"} for name, score in said]
    gallery.draw(server, gallery.cards(server, split, rows.tolist(), lines))
