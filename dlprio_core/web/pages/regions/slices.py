"""Rates by the values of one column."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.insights.rates import Group, Rates
from dlprio_core.insights.slices import columns, slices
from dlprio_core.web.pages.regions import panel
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import charts, markup


def _figure(groups: Sequence[Group], overall: float, kind: QueueKind) -> go.Figure:
    value, low, high = np.array([(g.rate.value, g.rate.low, g.rate.high) for g in groups]).T
    places = list(range(len(groups)))
    figure = go.Figure().add_bar(
        x=value,
        y=places,
        orientation="h",
        marker_color=charts.ACCENT,
        error_x={"array": high - value, "arrayminus": value - low, "color": charts.GREY},
        customdata=places,
        hovertext=[panel.rate_words(group, kind) for group in groups],
        hoverinfo="text",
    )
    figure.add_vline(overall, line={"color": charts.GREY, "dash": "dot"})
    names = [f"{charts.plain(group.title)} · {len(group.rows):,}" for group in groups]
    figure.update_yaxes(tickvals=places, ticktext=names, autorange="reversed")
    title = f"Share that are {kind.name}; the dotted line is all items'"
    return figure.update_xaxes(title=title, tickformat=".0%", rangemode="tozero")


def draw(server: Server, rates: Rates) -> None:
    if not (every := columns(rates)) or not rates.counted.any():
        markup.notice("No column varies. Any other column of a table or .npz can slice its items.")
        return
    left, right = st.columns(2, border=True)
    with left:
        name = st.selectbox("Slice by", list(every))
        groups = slices(rates, every[name])
        overall = float(rates.expected[rates.counted].mean())
        figure = _figure(groups, overall, rates.queue.kind)
        clicked = charts.clickable(figure, 90 + 30 * len(groups), "slices")
        markup.muted(f"Click a bar to see its items. {panel.ROUGH}")
    with right:
        group = groups[clicked or 0]
        panel.draw(server, rates, rates.group(f"{name}: {group.title}", group.rows), 470)
