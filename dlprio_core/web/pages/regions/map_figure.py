"""The map's figure, in each of its colourings."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import plotly.graph_objects as go

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.insights.rates import Group, Rates
from dlprio_core.review.queues.badges import Badge, badges_of
from dlprio_core.web.widgets.charts import ACCENT, GREY, PALETTE, plain

ORANGE, GREEN, RED = PALETTE[:3]
CLASS_COLOURS = (ACCENT, *PALETTE, "#12b5a5", "#f08bb0", "#46689b", "#d6c410")
SYMBOLS = ("circle", "square", "diamond")
RISK = [[0, "#aab4cf"], [0.4, "#f2b134"], [1, "#d92a33"]]
Layer = tuple[str, BoolArray, str, str]
"""A name, its items, a colour and a symbol."""
Colouring = Callable[[], list[Layer]] | None
"""Returns the layers to draw. None colours each item by its risk."""


TONES = {"good": (GREEN, "circle"), "doubtful": (ORANGE, "diamond"), "bad": (RED, "x")}


def _by_review(rates: Rates) -> list[Layer]:
    return [
        ("Not known", ~rates.known, "rgba(139, 144, 163, 0.35)", "circle"),
        ("Right", rates.known & ~rates.finds, GREEN, "square"),
        (str(rates.queue.kind.find).capitalize(), rates.finds, RED, "x"),
    ]


def _by_class(rates: Rates) -> list[Layer]:
    classes, claims = rates.queue.dataset.classes, rates.claims.class_indices
    counts = np.bincount(claims[rates.counted])
    common = np.sort(np.argsort(-counts, kind="stable")[: len(CLASS_COLOURS)])
    layers = [("Other classes", ~np.isin(claims, common), GREY, "circle-open")]
    return layers + [
        (plain(classes[c]), claims == c, CLASS_COLOURS[k], SYMBOLS[k % len(SYMBOLS)])
        for k, c in enumerate(common)
    ]


def _by_badge(badge: Badge[Any], marks: IntArray) -> list[Layer]:
    return [(m.name.capitalize(), marks == k, *TONES[m.tone]) for k, m in enumerate(badge.marks)]


def colourings(rates: Rates) -> dict[str, Colouring]:
    """Return the ways to colour the map, by their names in its menu."""
    ways: dict[str, Colouring] = {f"{str(rates.queue.kind.find).capitalize()} probability": None}
    ways["Review result"] = partial(_by_review, rates)
    if (rates.claims.class_indices >= 0).any():
        ways["Class"] = partial(_by_class, rates)
    return ways | {each[0].title: partial(_by_badge, *each) for each in badges_of(rates.queue)}


def figure(
    rates: Rates,
    places: FloatArray,
    rows: IntArray,
    colouring: Colouring,
    regions: Sequence[Group],
    marked: IntArray | None,
) -> go.Figure:
    """Plot the map. Each point's `customdata` is its row."""
    drawn, size = go.Figure(), float(np.clip(600 / np.sqrt(len(rows)), 4, 11))
    names = np.array([*map(plain, rates.queue.dataset.classes), ""], dtype=object)

    def add(part: IntArray, marker: dict[str, object], name: str = "") -> None:
        if marked is not None:
            marker["opacity"] = np.where(np.isin(part, marked), 1, 0.08)
        claims = names[rates.claims.class_indices[part]]
        hints = [f"{c} {p:.0%}" for c, p in zip(claims, rates.expected[part].tolist(), strict=True)]
        drawn.add_scattergl(
            x=places[part, 0],
            y=places[part, 1],
            customdata=part.astype(object),  # plotly would check a list entry by entry
            hovertext=np.array(hints, object),
            hovertemplate="%{hovertext} risk<extra></extra>",
            mode="markers",
            name=name,
            showlegend=bool(name),
            marker={"size": size, "opacity": 0.85, **marker},
        )

    if colouring is None:
        rows = rows[np.argsort(rates.expected[rows], kind="stable")]  # the likely ones on top
        bar = {"thickness": 10, "len": 0.6, "tickformat": ".0%", "outlinewidth": 0}
        scale = {"colorscale": RISK, "cmin": 0, "cmax": 1, "colorbar": bar}
        add(rows, {"color": rates.expected[rows], **scale})
    else:
        for name, members, colour, symbol in colouring():
            if members[rows].any():
                add(rows[members[rows]], {"color": colour, "symbol": symbol}, name)
    for region in regions:
        number = region.title.removeprefix("Region ")
        own = places[region.rows]
        x, y = own[np.square(own - np.median(own, axis=0)).sum(axis=1).argmin()].tolist()
        style = {"bgcolor": "#181b28", "font_color": "white", "bordercolor": "white"}
        drawn.add_annotation(x=x, y=y, text=f" {number} ", ax=18, ay=-22, arrowcolor=GREY, **style)
    drawn.update_xaxes(visible=False).update_yaxes(visible=False)
    return drawn.update_layout(
        dragmode="lasso",
        hovermode="closest",
        margin={"l": 0, "r": 0, "t": 0, "b": 0},
        legend={"orientation": "h", "x": 0, "y": 0, "itemsizing": "constant"},
    )
