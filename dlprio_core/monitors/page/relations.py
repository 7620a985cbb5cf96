"""The metamorphic relations: their false alarms, their settings, and their violations."""

from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from dlprio_core.monitors.manipulations import MANIPULATIONS
from dlprio_core.monitors.reports import calibrated_on, examples, joint_false_alarms, relation_table
from dlprio_core.monitors.running import running_split
from dlprio_core.monitors.signals.calibration import CALIBRATION
from dlprio_core.monitors.signals.violations import VIOLATIONS, policed_split
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import frame, gallery, job_panel, markup


def draw(server: Server) -> None:
    signals = server.session.signals
    if (split := running_split(signals)) is None:
        markup.notice("Relations run the model on changed inputs, so they need a model and inputs.")
        return
    if not job_panel.ensure(server, CALIBRATION, split):
        return
    table = relation_table(signals)
    left, right = st.columns(2, border=True)
    with left:
        with markup.row():
            markup.title("False alarms", f"on {calibrated_on(signals)}")
            with st.popover("Change", icon=":material/tune:"), frame.showing_errors():
                _form(server, table)
        _table(table, policed_split(signals.dataset))
        markup.muted(
            f"Together, those in force raise {joint_false_alarms(signals):.1%}. A relation with "
            "many false alarms does not hold for this task, or the model is brittle under it."
        )
    with right:
        if job_panel.ensure(server, VIOLATIONS, policed_split(signals.dataset)):
            _violations(server, table[table["in_force"]])


def _alarms(row: Any) -> str:
    if not row.tried:
        return "It fails" if row.problem else "It changes nothing"
    return f"{row.false_alarms:.1%} ({row.false_alarms_low:.1%} to {row.false_alarms_high:.1%})"


def _table(table: pd.DataFrame, split: str) -> None:
    rows = [
        [
            row.relation,
            "own" if pd.isna(row.strength) else f"{row.strength:g}",
            _alarms(row),
            "✓ yes" if row.in_force else "no",
            "" if pd.isna(row.violated) else f"{row.violated:.1%}",
        ]
        for row in table.itertuples()
    ]
    titles = "Relation", "Strength", "False alarms (95% interval)", "In force", f"Broken in {split}"
    bars = table["false_alarms"].fillna(0).tolist()
    markup.score_table([(title, "") for title in titles], rows, bars)
    for problem in filter(None, table["problem"]):
        markup.notice(problem, "warning")


def _form(server: Server, table: pd.DataFrame) -> None:
    settings, names = server.session.settings.relations, table["relation"].tolist()
    with st.form("relations", border=False):
        named = [] if settings.use == "auto" else [name for name in settings.use if name in names]
        if_empty = "Empty: the most telling of those that hold"
        use = st.multiselect("In force", names, named, placeholder=if_empty)
        percent = 100.0 * settings.false_alarms
        limit = st.number_input("Most false alarms, %", 0.0, 100.0, percent, 1.0)
        strengths, columns = dict[str, float](), st.columns(3)
        for index, row in enumerate(table.dropna(subset="strength").itertuples()):
            made = MANIPULATIONS[row.relation]
            if made.lowest < made.highest:
                numbers = float(made.lowest), float(made.highest), float(row.strength)
                with columns[index % 3]:
                    value = st.number_input(made.name, *numbers, None, "%g", help=made.meaning)
                if value != made.strength:
                    strengths[made.name] = value
        if st.form_submit_button("Calibrate again"):
            changes = {"use": use or "auto", "strengths": strengths, "false_alarms": limit / 100}
            server.session.set({"relations": changes})
            st.rerun()


def _violations(server: Server, table: pd.DataFrame) -> None:
    signals = server.session.signals
    split, modality = policed_split(signals.dataset), signals.dataset.modality
    names = table.sort_values("violated")["relation"].tolist()[::-1]
    with markup.row():
        markup.title("Violations", "One of each pair is wrong, or both.")
        name = st.selectbox("Relation", names, label_visibility="collapsed", width=170)
    if not (pairs := examples(signals, name)):
        markup.notice(f"No item of {split} breaks this relation.", "success")
        return
    said = signals.get(OUTPUTS, split).predictions.take(np.array([row for row, _ in pairs])).texts()
    figures = ""
    for (row, shown), first in zip(pairs, said, strict=True):
        original = gallery.cards(server, split, [row], [{"original": first}])
        other = gallery.loose(modality, shown.content, {"follow-up": shown.prediction})
        figures += f'<div class="dl-pair">{original}{other}</div>'
    with st.container(height=520, border=False):
        gallery.draw(server, figures, "pairs")
