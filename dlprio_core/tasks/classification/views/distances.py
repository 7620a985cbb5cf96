"""Confirmed failures by DeepAbstraction's distance ratio, and the confident ones."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from dlprio_core.insights.rates import Rates
from dlprio_core.tasks.classification.mistakes import (
    BOUNDARY,
    CONFIDENT,
    KINDS,
    Mistakes,
    found_by_method,
)
from dlprio_core.web.pages.regions import panel
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import charts, markup

WIDEST = 2.0


def _histogram(mistakes: Mistakes) -> go.Figure:
    figure, ratios = go.Figure(), mistakes.ratios.clip(0, WIDEST - 1e-6)
    sure = mistakes.confidence >= CONFIDENT
    hatched = {"color": charts.PALETTE[2], "pattern_shape": "/"}
    for name, part, marker in (
        (f"At least {CONFIDENT:.0%} sure", sure, hatched),
        ("Less sure", ~sure, {"color": charts.ACCENT}),
    ):
        counts, edges = np.histogram(ratios[part], 40, (0, WIDEST))
        figure.add_bar(x=(edges[1:] + edges[:-1]) / 2, y=counts, name=name, marker=marker)
    shade = {"fillcolor": charts.GREY, "opacity": 0.15, "line_width": 0}
    figure.add_vrect(*BOUNDARY, annotation_text="Near the boundary", **shade)
    figure.update_xaxes(title="Distance to the predicted centroid, over that to the true one")
    return figure.update_layout(barmode="stack", bargap=0.08).update_yaxes(title="Failures")


def _table(rates: Rates, mistakes: Mistakes) -> None:
    budget, table = found_by_method(rates, mistakes)
    boundary, total = int((mistakes.kinds == 1).sum()), len(mistakes.rows)
    markup.title("Which method finds which kind", f"in its first {budget:,} items")
    markup.score_table(
        [
            ("Method", "Its first ranking, with no label or verdict to go on."),
            (f"Near-boundary, of {boundary:,}", ""),
            (f"Near-centroid, of {total - boundary:,}", ""),
        ],
        [[name, f"{near:,}", f"{far:,}"] for name, near, far in table.itertuples(index=False)],
        ((table["near_boundary"] + table["near_centroid"]) / total).tolist(),
    )
    if not rates.known[rates.counted].all():
        markup.muted("Only confirmed failures count, which favours the method that served them.")


def draw(server: Server, rates: Rates) -> None:
    if not rates.finds.any():
        markup.notice("No failure has been confirmed yet.")
        return
    mistakes = Mistakes.of(rates)
    sets = {"Confident mistakes": mistakes.confident}
    sets |= {name: mistakes.rows[mistakes.kinds == kind] for kind, name in enumerate(KINDS)}
    about = [
        f"The model was at least {CONFIDENT:.0%} sure, so a threshold would miss them",
        f"A distance ratio of {BOUNDARY[0]} or less",
        f"From {BOUNDARY[0]} to {BOUNDARY[1]}",
        f"Above {BOUNDARY[1]}",
    ]
    counts = [f"{len(rows):,}" for rows in sets.values()]
    markup.figures(list(zip(sets, counts, about, strict=True)))
    left, right = st.columns(2, border=True)
    with left:
        charts.show(_histogram(mistakes), 240)
        _table(rates, mistakes)
    with right:
        names = [name for name, rows in sets.items() if len(rows)]
        with markup.row():
            name = st.selectbox("Show", names, label_visibility="collapsed")
            panel.open_button(server, rates, name, sets[name])
        panel.scrolling(server, rates, sets[name], 540)
