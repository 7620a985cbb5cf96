"""Plotly figures."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from dlprio_core.arrays import BoolArray

ACCENT = "#6d66f5"
GREY = "#8b90a3"
MOST_POINTS = 1000


def show(figure: go.Figure, height: int) -> None:
    figure.update_layout(
        height=height,
        margin={"l": 0, "r": 8, "t": 8, "b": 0},
        legend={"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "title": None},
        hovermode="x unified",
    )
    st.plotly_chart(figure, config={"displayModeBar": False})


def finds_curve(finds: BoolArray, noun: str) -> go.Figure:
    """Finds so far against reviews so far."""
    total = np.r_[0, np.cumsum(finds)]
    reviews = np.unique(np.linspace(0, len(finds), MOST_POINTS).astype(int))
    figure = go.Figure()
    figure.add_scatter(
        x=reviews,
        y=total[reviews],
        name=f"{noun.capitalize()} found",
        mode="lines",
        line={"color": ACCENT, "width": 2.5},
        fill="tozeroy",
        fillcolor="rgba(109, 102, 245, 0.14)",
    )
    top = max(5.0, 1.25 * total[-1])
    figure.add_scatter(
        x=[0, len(finds)],
        y=[0, len(finds)],
        name="If every review found one",
        mode="lines",
        line={"color": GREY, "width": 1.2, "dash": "dot"},
        hoverinfo="skip",
    )
    figure.update_xaxes(title="Items reviewed", range=[0, max(1, len(finds))])
    figure.update_yaxes(title=f"{noun.capitalize()} found", range=[0, top])
    return figure
