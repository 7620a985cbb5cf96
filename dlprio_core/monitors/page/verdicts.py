"""The box monitors' verdicts by class, how right they were, and what other settings would do."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.insights.rates import Rates
from dlprio_core.monitors.boxes import ACCEPTED, MONITOR_VERDICTS, outcomes
from dlprio_core.monitors.reports import trade_offs
from dlprio_core.monitors.signals.boxes import BOX_TRIALS, BOX_VERDICTS
from dlprio_core.ranking.registry import DEFAULT_METHOD
from dlprio_core.signals.training_set import feature_obstacle
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import charts, job_panel, markup

MOST_CLASSES = 20
COLOURS = charts.PALETTE[1], charts.PALETTE[0], charts.PALETTE[2]
PATTERNS = "", ".", "/"
CELLS = {"rejected": ("TP", "FP"), "uncertain": ("UP", "UN"), "accepted": ("FN", "TN")}
COLUMNS = [
    ("Monitor verdict", ""),
    ("Model wrong", "From the top, DeepAbstraction calls these TP, UP and FN."),
    ("Model right", "From the top, DeepAbstraction calls these FP, UN and TN."),
    ("Share wrong", ""),
]
QUICK_CLASSES = 100


def _by_class(verdicts: IntArray, predicted: IntArray, classes: list[str]) -> go.Figure:
    """Chart the classes with the most items that are not accepted."""
    counts = np.bincount(3 * predicted + verdicts, minlength=3 * len(classes)).reshape(-1, 3)
    shown = np.argsort(counts[:, ACCEPTED] - counts.sum(axis=1), kind="stable")[:MOST_CLASSES]
    figure, places = go.Figure(), list(range(len(shown)))
    for code, name in enumerate(MONITOR_VERDICTS):
        pattern = {"shape": PATTERNS[code], "fillmode": "overlay", "solidity": 0.15}
        marker = {"color": COLOURS[code], "pattern": pattern}
        figure.add_bar(x=counts[shown, code], y=places, name=name.capitalize(), marker=marker)
    names = [charts.plain(classes[index], 20) for index in shown]
    figure.update_yaxes(tickvals=places, ticktext=names, autorange="reversed")
    figure.update_traces(orientation="h").update_xaxes(title="Items")
    return figure.update_layout(barmode="stack", legend_traceorder="normal")


def _table(rates: Rates, verdicts: IntArray) -> None:
    known = rates.known & rates.counted
    markup.title("How right they were", f"on {known.sum():,} items whose class is known")
    if not known.any():
        markup.muted("The table fills as items are reviewed.")
        return
    counts = outcomes(verdicts[known], rates.finds[known])
    rows, shares = [], []
    for name, (wrong, right) in CELLS.items():
        shares.append(counts[wrong] / max(1, counts[wrong] + counts[right]))
        cells = [f"{counts[cell]:,}" for cell in (wrong, right)]
        rows.append([name.capitalize(), *cells, f"{shares[-1]:.0%}"])
    markup.score_table(COLUMNS, rows, shares)
    if not known[rates.counted].all():
        markup.muted("Review favours mistakes, so the whole pool's shares are lower.")


def _curves(table: pd.DataFrame, tau: float, enlargement: float) -> go.Figure:
    figure = go.Figure()
    for style, (value, part) in enumerate(table.groupby("tau")):
        now = np.isclose(part["tau"], tau) & np.isclose(part["enlargement"], enlargement)
        figure.add_scatter(
            x=part["false_alarms"],
            y=part["caught"],
            name=f"Coarseness {value:g}",
            line={"color": charts.PALETTE[style], "dash": charts.DASHES[style % 4], "width": 1.5},
            marker={"size": np.where(now, 16, 7), "symbol": np.where(now, "star", "circle")},
            hovertext=[f"Coarseness {value:g}, enlargement {e:g}" for e in part["enlargement"]],
            hovertemplate="%{hovertext}: catches %{y:.1%} at %{x:.1%}<extra></extra>",
        )
    figure.update_xaxes(title="Share of right predictions flagged", tickformat=".0%")
    return figure.update_yaxes(title="Share of failures flagged", tickformat=".0%")


def _trade_off(server: Server, rates: Rates, tau: float) -> None:
    settings = rates.queue.settings.boxes
    with markup.row():
        markup.title("What coarseness and enlargement trade off")
        both = st.toggle("Flag uncertain items too")
    signals = rates.queue.signals
    slow = len(signals.dataset.classes) > QUICK_CLASSES and not signals.lookup(BOX_TRIALS, "pool")
    if slow and not st.toggle("Try other boxes. With this many classes, that takes minutes."):
        return
    if job_panel.ensure(server, BOX_TRIALS, "pool"):
        figure = _curves(trade_offs(rates, both), tau, settings.enlargement)
        charts.show(figure, 330, hover="closest")
        markup.muted(
            "Along a line, larger boxes flag less. Lower coarseness gives more and smaller boxes. "
            "The star is the present setting. Unreviewed items count by their estimated risk."
        )
    with st.form("boxes", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        layers, enlargement = ["logits", "features"], float(settings.enlargement)
        changes = {
            "tau": st.number_input(
                "Coarseness", 0.0, 1.0, tau, 0.05, "%g", help="Tau, in the paper"
            ),
            "enlargement": st.number_input("Enlargement", 0.0, None, enlargement, 0.05),
            "layer": st.selectbox("Watch", layers, layers.index(settings.layer)),
        }
        if st.form_submit_button("Rebuild"):
            if changes["layer"] == "features" and (reason := feature_obstacle(signals)):
                raise DlprioError(f"The boxes cannot watch features: {reason}.")
            server.session.set({"boxes": changes})
            st.rerun()


def draw(server: Server) -> None:
    rates = Rates.of(server.session.queue(FAILURES, None, DEFAULT_METHOD))
    boxes, classes = rates.queue.signals.get(BOX_VERDICTS, "pool"), rates.queue.dataset.classes
    verdicts = boxes.verdicts.astype(np.int64)
    left, right = st.columns(2)
    with left.container(border=True):
        some = f"the {MOST_CLASSES} with the most flags" if len(classes) > MOST_CLASSES else ""
        markup.title("By predicted class", some)
        sound = rates.queue.outputs().sound
        figure = _by_class(verdicts[sound], rates.claims.class_indices[sound], classes)
        charts.show(figure, 90 + 19 * min(len(classes), MOST_CLASSES), hover="y unified")
    with left.container(border=True):
        _table(rates, verdicts)
    with right.container(border=True, height="stretch"):
        _trade_off(server, rates, boxes.tau)
