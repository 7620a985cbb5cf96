"""The map's figure, in each of its colourings."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.insights.rates import Group, Rates
from dlprio_core.monitors.boxes import MONITOR_VERDICTS
from dlprio_core.web.widgets.charts import ACCENT, GREY, PALETTE, plain

ORANGE, GREEN, RED = PALETTE[:3]
CLASS_COLOURS = (ACCENT, *PALETTE, "#12b5a5", "#f08bb0", "#46689b", "#d6c410")
SYMBOLS = ("circle", "square", "diamond")
RISK = [[0, "#aab4cf"], [0.4, "#f2b134"], [1, "#d92a33"]]
Layer = tuple[str, BoolArray, str, str]
"""A name, its items, a colour and a symbol."""


def colourings(rates: Rates) -> list[str]:
    desk = rates.desk
    names = [f"{desk.queue[:-1].capitalize()} probability", "Review result"]
    names += ["Class"] * (not desk.workspace.regression)
    return names + ["Monitor verdict"] * (desk.monitor_verdicts() is not None)


def _layers(rates: Rates, colouring: str) -> list[Layer]:
    desk = rates.desk
    if colouring == "Review result":
        return [
            ("Not known", ~rates.known, "rgba(139, 144, 163, 0.35)", "circle"),
            ("Right", rates.known & ~rates.finds, GREEN, "square"),
            (desk.queue[:-1].capitalize(), rates.finds, RED, "x"),
        ]
    if colouring == "Monitor verdict":
        verdicts = np.asarray(desk.monitor_verdicts())
        looks = (GREEN, "circle"), (ORANGE, "diamond"), (RED, "x")
        return [(n.capitalize(), verdicts == k, *looks[k]) for k, n in enumerate(MONITOR_VERDICTS)]
    classes, counts = desk.workspace.classes, np.bincount(rates.claims[rates.counted])
    common = np.sort(np.argsort(-counts, kind="stable")[: len(CLASS_COLOURS)])
    layers = [("Other classes", ~np.isin(rates.claims, common), GREY, "circle-open")]
    return layers + [
        (plain(classes[c]), rates.claims == c, CLASS_COLOURS[k], SYMBOLS[k % len(SYMBOLS)])
        for k, c in enumerate(common)
    ]


def figure(
    rates: Rates,
    places: FloatArray,
    rows: IntArray,
    colouring: str,
    regions: Sequence[Group],
    marked: IntArray | None,
) -> go.Figure:
    """Each point's `customdata` is its row."""
    drawn, size = go.Figure(), float(np.clip(600 / np.sqrt(len(rows)), 4, 11))
    names = np.array([*map(plain, rates.desk.workspace.classes), ""], dtype=object)

    def add(part: IntArray, marker: dict[str, object], name: str = "") -> None:
        if marked is not None:
            marker["opacity"] = np.where(np.isin(part, marked), 1, 0.08)
        claims = names[rates.claims[part].clip(max=len(names) - 1)]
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

    if colouring.endswith("probability"):
        rows = rows[np.argsort(rates.expected[rows], kind="stable")]  # the likely ones on top
        bar = {"thickness": 10, "len": 0.6, "tickformat": ".0%", "outlinewidth": 0}
        scale = {"colorscale": RISK, "cmin": 0, "cmax": 1, "colorbar": bar}
        add(rows, {"color": rates.expected[rows], **scale})
    else:
        for name, members, colour, symbol in _layers(rates, colouring):
            if members[rows].any():
                add(rows[members[rows]], {"color": colour, "symbol": symbol}, name)
    for number, region in enumerate(regions, 1):
        own = places[region.rows]
        x, y = own[np.square(own - np.median(own, axis=0)).sum(axis=1).argmin()].tolist()
        look = {"bgcolor": "#181b28", "font": {"color": "white"}, "arrowcolor": GREY}
        drawn.add_annotation(
            x=x, y=y, text=f" {number} ", ax=18, ay=-22, bordercolor="white", **look
        )
    drawn.update_xaxes(visible=False).update_yaxes(visible=False)
    return drawn.update_layout(
        dragmode="lasso",
        hovermode="closest",
        margin={"l": 0, "r": 0, "t": 0, "b": 0},
        legend={"orientation": "h", "x": 0, "y": 0, "itemsizing": "constant"},
    )
