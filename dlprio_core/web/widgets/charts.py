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
LineStyle = dict[str, Any]
CHANCE_STYLE: LineStyle = {"color": GREY, "dash": "dot", "width": 1.6}


def plain(text: str, longest: int = 32) -> str:
    """Escape users' text for a chart, which would otherwise read tags and links in it."""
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
    """Draw a chart, and return the `customdata` of the point that was clicked last, or None."""
    figure.update_xaxes(fixedrange=not zoom).update_yaxes(fixedrange=not zoom)
    _laid_out(figure, height, "closest")
    config = {"displayModeBar": False, "scrollZoom": zoom}
    state = st.plotly_chart(
        figure, config=config, key=key, on_select="rerun", selection_mode="points"
    )
    return next((point.get("customdata") for point in state["selection"]["points"]), None)


def yield_bars(yields: pd.DataFrame, noun: str) -> go.Figure:
    """Plot each batch's share of finds among its ranked items, and among its audit items."""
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


def _add_bound(figure: go.Figure, name: str, x: list[float], y: list[float], **line: Any) -> None:
    """Add the grey line that no curve can rise above."""
    line["color"] = GREY
    figure.add_scatter(x=x, y=y, name=name, mode="lines", line=line, hoverinfo="skip")


def finds_curve(finds: BoolArray, noun: str) -> go.Figure:
    """Plot finds so far against reviews so far."""
    total = np.r_[0, np.cumsum(finds)]
    reviews = np.unique(np.linspace(0, len(finds), MOST_POINTS).astype(int))
    figure = go.Figure().add_scatter(
        x=reviews,
        y=total[reviews],
        name=f"{noun.capitalize()} found",
        mode="lines",
        line={"color": ACCENT, "width": 2.5},
        fill="tozeroy",
        fillcolor="rgba(109, 102, 245, 0.14)",
    )
    top = max(5.0, 1.25 * total[-1])
    ends: list[float] = [0, len(finds)]
    _add_bound(figure, "If every review found one", ends, ends, width=1.2, dash="dot")
    figure.update_xaxes(title="Items reviewed", range=[0, max(1, len(finds))])
    return figure.update_yaxes(title=f"{noun.capitalize()} found", range=[0, top])


def learning_curve(curve: pd.DataFrame) -> go.Figure:
    """Plot accuracy against labels, with each point's interval."""
    above, below = (abs(curve[f"accuracy_{side}"] - curve["accuracy"]) for side in ("high", "low"))
    figure = go.Figure().add_scatter(
        x=curve["labels"],
        y=curve["accuracy"],
        name="Right",
        mode="lines+markers",
        line={"color": ACCENT, "width": 2.5},
        error_y={"array": above, "arrayminus": below, "color": GREY, "thickness": 1.2},
        cliponaxis=False,
    )
    figure.update_xaxes(title="Labels learnt from the pool", rangemode="tozero")
    return figure.update_yaxes(
        title="Suggestions that are right", tickformat=".0%", hoverformat=".1%"
    )


def line_style(index: int) -> LineStyle:
    """Return the style of one of several lines. The first stands out."""
    if index == 0:
        return {"color": ACCENT, "dash": "solid", "width": 3}
    colour = PALETTE[(index - 1) % len(PALETTE)]
    return {"color": colour, "dash": DASHES[index % len(DASHES)], "width": 1.6}


def _lines(curves: dict[str, FloatArray], styles: dict[str, LineStyle], step: float) -> go.Figure:
    """Plot a line per method, whose point i lies at x = (i + 1) * step."""
    figure = go.Figure()
    for name, curve in curves.items():
        points = np.unique(np.linspace(0, len(curve) - 1, MOST_POINTS).astype(int))
        x = (points + 1) * step
        figure.add_scatter(x=x, y=curve[points], name=name, mode="lines", line=styles[name])
    return figure.update_yaxes(range=[0, 1.02], tickformat=".0%", hoverformat=".1%")


def trc_curves(orders: dict[str, BoolArray], styles: dict[str, LineStyle]) -> go.Figure:
    """Plot as many reviews as there are failures, so that a curve's mean height is its ATRC."""
    figure = _lines({name: trc(finds)[: finds.sum()] for name, finds in orders.items()}, styles, 1)
    figure.update_xaxes(title="Items reviewed", rangemode="tozero")
    return figure.update_yaxes(title="Share of reviews that found a failure")


def localisation_curves(orders: dict[str, BoolArray], styles: dict[str, LineStyle]) -> go.Figure:
    some = next(iter(orders.values()))
    curves = {name: np.cumsum(finds) / finds.sum() for name, finds in orders.items()}
    figure = _lines(curves, styles, 1 / len(some))
    _add_bound(figure, "Best possible", [0, some.mean(), 1], [0, 1, 1], width=1)
    figure.update_xaxes(
        title="Share of items reviewed", tickformat=".0%", hoverformat=".1%", range=[0, 1]
    )
    return figure.update_yaxes(title="Share of faults found")
