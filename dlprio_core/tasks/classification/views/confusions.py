"""The confusion matrix of the items whose class is known."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from dlprio_core.insights.rates import Rates
from dlprio_core.tasks.classification.mistakes import confusions
from dlprio_core.web.pages.regions import panel
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import charts, markup

MOST_CLASSES, HEIGHT = 20, 520
CLAIMS = {"predicted": "Predicted", "label": "Labelled"}


def _figure(pairs: pd.DataFrame, shown: list[int], classes: list[str], claim: str) -> go.Figure:
    """Plot the cells as markers over a heat map, whose own cells cannot be selected."""
    place = {c: k for k, c in enumerate(shown)}
    pairs = pairs[pairs["true"].isin(shown) & pairs["claimed"].isin(shown)]
    x, y = (pairs[name].map(place).to_numpy() for name in ("claimed", "true"))
    wrong = np.zeros((len(shown), len(shown)))
    wrong[y, x] = pairs["count"] * (x != y)
    red, top = "rgba(229, 72, 77, {})", max(1, wrong.max())
    colours = [
        [0, "rgba(139, 144, 163, 0.07)"],
        [0.5 / top, red.format(0.1)],
        [1, red.format(0.55)],
    ]
    style = {"showscale": False, "xgap": 2, "ygap": 2, "hoverinfo": "skip", "zmin": 0, "zmax": top}
    figure = go.Figure().add_heatmap(z=wrong, colorscale=colours, **style)
    names = [charts.plain(classes[c], 60) for c in shown]
    figure.add_scatter(
        x=x,
        y=y,
        mode="markers",
        marker={"symbol": "square", "size": 380 / len(shown), "color": "rgba(0, 0, 0, 0)"},
        customdata=(pairs["true"] * len(classes) + pairs["claimed"]).tolist(),
        hovertext=[f"{names[t]}, {claim.lower()} {names[c]}" for c, t in zip(x, y, strict=True)],
        hoverinfo="text",
    )
    cells = zip(x, y, pairs["count"], strict=True)
    notes = [{"x": i, "y": j, "text": f"{count:,}", "showarrow": False} for i, j, count in cells]
    figure.update_layout(annotations=notes)
    ticks = {
        "tickvals": list(place.values()),
        "ticktext": names,
        "showgrid": False,
        "zeroline": False,
    }
    figure.update_xaxes(title=claim, range=[-0.5, len(shown) - 0.5], **ticks)
    return figure.update_yaxes(title="Really", range=[len(shown) - 0.5, -0.5], **ticks)


def draw(server: Server, rates: Rates) -> None:
    pairs, classes = confusions(rates), rates.queue.dataset.classes
    st.page_link("pages/classes.py", label="Classes shows which overlap, with no review")
    if pairs.empty:
        markup.notice("The matrix fills as items are reviewed.")
        return
    claim, shown = CLAIMS[rates.queue.kind.claim], list(range(len(classes)))
    ordered = pairs.iloc[np.argsort(pairs["true"] == pairs["claimed"], kind="stable")]
    left, right = st.columns([3, 2], border=True)
    with left:
        about = "Counts of the items whose class is known. Click a cell to see them."
        if not rates.known.all():
            about += " Review favours mistakes, so these are not rates."
        if len(classes) > MOST_CLASSES:
            about += f" These are the {MOST_CLASSES} most confused classes."
            around = st.selectbox(
                "Class",
                shown,
                None,
                classes.__getitem__,
                placeholder="Around one class…",
                label_visibility="collapsed",
            )
            near = ordered[(ordered[["true", "claimed"]] == around).any(axis=1)]
            ordered = near if len(near) else ordered
            confused = pd.unique(ordered[["true", "claimed"]].to_numpy().ravel())
            shown = sorted(confused[:MOST_CLASSES])
        markup.muted(about)
        clicked = charts.clickable(_figure(pairs, shown, classes, claim), HEIGHT, "confusions")
    with right:
        first = ordered[["true", "claimed"]].iloc[0].tolist()
        true, claimed = first if clicked is None else divmod(clicked, len(classes))
        in_column = rates.claims.class_indices == claimed
        in_row = rates.answers.labels.class_indices == true
        rows = np.flatnonzero(rates.counted & in_column & in_row)
        title = f"{classes[true]}, {claim.lower()} {classes[claimed]}"
        like = in_column & (rates.suggested.class_indices == true) & (rates.chances > 0.5)
        with markup.row():
            markup.title(title, "1 item" if len(rows) == 1 else f"{len(rows):,} items")
            panel.open_button(server, rates, title, rows)
            panel.review_button(server, rates, f"Likely {title}", np.flatnonzero(like), "cell")
        panel.scrolling(server, rates, rows, HEIGHT - 10)
