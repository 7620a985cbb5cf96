"""Plotly figures."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from dlprio_core.core.arrays import BoolArray, FloatArray
from dlprio_core.simulation.metrics import trc

ACCENT = "#6d66f5"
GREY = "#8b90a3"
MOST_POINTS = 1000
PALETTE = ("#e08a00", "#1f9d63", "#e5484d", "#0e9bd1", "#c44fb8", "#a1803c", "#7a9c1e")
DASHES = ("solid", "dash", "dashdot", "longdash")
"""So that no line is told from its neighbour by colour alone."""


def plain(text: str, longest: int = 32) -> str:
    """Users' text for a chart, which would otherwise read tags and links in it."""
    return escape(text if len(text) <= longest else f"{text[: longest - 1]}…", quote=False)


def _laid_out(figure: go.Figure, height: int, hover: str) -> go.Figure:
    return figure.update_layout(
        height=height,
        margin={"l": 0, "r": 8, "t": 8, "b": 0},
        legend={"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "title": None},
        hovermode=hover,
    )


def show(figure: go.Figure, height: int, key: str | None = None, hover: str = "x unified") -> None:
    st.plotly_chart(_laid_out(figure, height, hover), config={"displayModeBar": False}, key=key)


def clickable(figure: go.Figure, height: int, key: str, zoom: bool = False) -> Any:
    """The `customdata` of the point that was clicked last; None if there is none."""
    figure.update_xaxes(fixedrange=not zoom).update_yaxes(fixedrange=not zoom)
    state = st.plotly_chart(
        _laid_out(figure, height, "closest"),
        config={"displayModeBar": False, "scrollZoom": zoom},
        key=key,
        on_select="rerun",
        selection_mode="points",
    )
    return next((point.get("customdata") for point in state["selection"]["points"]), None)


def yield_bars(yields: pd.DataFrame, noun: str) -> go.Figure:
    """Each batch's share of finds among its ranked items, and among its audit items."""
    figure = go.Figure()
    for kind in ("ranked", "audit"):
        part = yields[yields[kind] > 0]
        common = {
            "x": part["batch"],
            "y": part[f"{kind}_finds"] / part[kind],
            "name": f"Among {kind} items",
            "customdata": part[[f"{kind}_finds", kind]],
            "hovertemplate": "%{customdata[0]} of %{customdata[1]}",
        }
        if kind == "ranked":
            pattern = {"shape": ["/" if name else "" for name in part["selection"]]}
            figure.add_bar(**common, marker={"color": ACCENT, "pattern": pattern}, width=0.6)
        else:
            marker = {"color": PALETTE[0], "size": 10, "symbol": "diamond", "line_width": 1}
            figure.add_scatter(**common, mode="markers", marker=marker, cliponaxis=False)
    last = int(yields["batch"].max())
    figure.update_xaxes(title="Batch", dtick=1 + last // 20, range=[0.4, max(last, 8) + 0.6])
    figure.update_yaxes(title=f"Share that were {noun}", tickformat=".0%", range=[0, 1.03])
    return figure.update_layout(showlegend=True)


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


def _lines(curves: dict[str, FloatArray], styles: dict[str, int], step: float) -> go.Figure:
    """A line per method, whose point i lies at x = (i + 1) * step. Style 0 stands out."""
    figure = go.Figure()
    for name, curve in curves.items():
        style = styles[name]
        line = {"color": PALETTE[(style - 1) % len(PALETTE)], "dash": DASHES[style % len(DASHES)]}
        if style == 0 or name == "Random":
            line = {"color": GREY, "dash": "dot"} if style else {"color": ACCENT, "dash": "solid"}
        points = np.unique(np.linspace(0, len(curve) - 1, MOST_POINTS).astype(int))
        figure.add_scatter(
            x=(points + 1) * step,
            y=curve[points],
            name=name,
            mode="lines",
            line={**line, "width": 1.6 if style else 3},
        )
    figure.update_yaxes(range=[0, 1.02], tickformat=".0%", hoverformat=".1%")
    return figure


def trc_curves(orders: dict[str, BoolArray], styles: dict[str, int]) -> go.Figure:
    """Up to as many reviews as there are failures, so that the mean height of each is its ATRC."""
    figure = _lines({name: trc(finds)[: finds.sum()] for name, finds in orders.items()}, styles, 1)
    figure.update_xaxes(title="Items reviewed", rangemode="tozero")
    figure.update_yaxes(title="Share of reviews that found a failure")
    return figure


def localisation_curves(orders: dict[str, BoolArray], styles: dict[str, int]) -> go.Figure:
    some = next(iter(orders.values()))
    curves = {name: np.cumsum(finds) / finds.sum() for name, finds in orders.items()}
    figure = _lines(curves, styles, 1 / len(some))
    best = {"color": GREY, "width": 1}
    figure.add_scatter(
        x=[0, some.mean(), 1],
        y=[0, 1, 1],
        name="Best possible",
        mode="lines",
        line=best,
        hoverinfo="skip",
    )
    figure.update_xaxes(
        title="Share of items reviewed", tickformat=".0%", hoverformat=".1%", range=[0, 1]
    )
    figure.update_yaxes(title="Share of faults found")
    return figure
