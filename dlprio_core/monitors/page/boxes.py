"""One class's boxes on two axes, and where one item leaves them."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.errors import did_you_mean
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.data.dataset import Dataset
from dlprio_core.insights.rates import Rates
from dlprio_core.monitors.boxes import MONITOR_VERDICTS, REJECTED, MonitorBoxes
from dlprio_core.monitors.page.verdicts import COLOURS
from dlprio_core.monitors.signals.boxes import BOX_VERDICTS
from dlprio_core.ranking.registry import DEFAULT_METHOD
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.web.pages.regions import panel
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import charts, markup

MOST_POINTS, MOST_DIMENSIONS = 3000, 12
SYMBOLS = "circle", "diamond", "x"
CLASS, TYPED, CLICKED = "boxes-class", "boxes-typed", "boxes-clicked"


def dimension_names(dataset: Dataset, width: int) -> list[str]:
    if dataset.settings.boxes.layer == "logits":
        return [f"Logit of {name}" for name in dataset.classes]
    return [f"Feature {index}" for index in range(width)]


def _outlines(boxes: MonitorBoxes, predicted: int, axes: list[int]) -> go.Figure:
    figure = go.Figure()
    kinds = (True, "Correct", COLOURS[0], "solid"), (False, "Wrong", COLOURS[2], "dash")
    for correct, name, colour, dash in kinds:
        x, y = [], []
        for box in np.flatnonzero((boxes.predicted == predicted) & (boxes.correct == correct)):
            (x0, y0), (x1, y1) = boxes.low[box, axes].tolist(), boxes.high[box, axes].tolist()
            x += [x0, x1, x1, x0, x0, None]
            y += [y0, y0, y1, y1, y0, None]
        line = {"color": colour, "dash": dash, "width": 1}
        figure.add_scatter(x=x, y=y, name=f"{name} in training", line=line)
    return figure.update_traces(mode="lines", opacity=0.6, hoverinfo="skip")


def _add_items(figure: go.Figure, points: FloatArray, rows: IntArray, codes: IntArray) -> None:
    for code, name in enumerate(MONITOR_VERDICTS):
        here = codes == code
        figure.add_scatter(
            x=points[here, 0],
            y=points[here, 1],
            mode="markers",
            name=name.capitalize(),
            customdata=rows[here].tolist(),
            marker={"color": COLOURS[code], "symbol": SYMBOLS[code], "size": 6},
            unselected={"marker": {"opacity": 0.45}},
            selected={"marker": {"size": 14}},
            hoverinfo="name",
        )


def leaving(dataset: Dataset, boxes: MonitorBoxes, vector: FloatArray, predicted: int) -> None:
    """Draw the nearest box of correct predictions, by dimension, the furthest out first."""
    if (nearest := boxes.nearest(vector, predicted)) is None:
        return
    box, beyond = nearest
    names = dimension_names(dataset, len(vector))
    shown = np.argsort(-np.abs(beyond), kind="stable")[:MOST_DIMENSIONS]
    low, high, places = boxes.low[box, shown], boxes.high[box, shown], np.arange(len(shown))
    figure, faint = go.Figure(), {"color": COLOURS[0], "opacity": 0.3}
    figure.add_bar(
        x=high - low, base=low, y=places, orientation="h", name="Nearest box", marker=faint
    )
    for name, code, part in (("Inside", 0, beyond[shown] == 0), ("Outside", 2, beyond[shown] != 0)):
        marker = {"color": COLOURS[code], "symbol": SYMBOLS[code], "size": 9}
        x, y = vector[shown][part], places[part]
        figure.add_scatter(x=x, y=y, mode="markers", name=name, marker=marker)
    ticks = [charts.plain(names[index], 26) for index in shown]
    figure.update_yaxes(tickvals=places, ticktext=ticks, autorange="reversed")
    charts.show(figure, 70 + 20 * len(shown), hover="closest")


def _forget_typed() -> None:
    st.session_state[TYPED] = ""


def draw(server: Server) -> None:
    rates = Rates.of(server.session.queue(FAILURES, None, DEFAULT_METHOD))
    signals, sound = rates.queue.signals, rates.queue.outputs().sound
    codes, boxes, _ = signals.get(BOX_VERDICTS, "pool")
    classes = signals.dataset.classes
    claims, layer = rates.claims.class_indices, signals.settings.boxes.layer
    vectors, split = signals.get(OUTPUTS, "pool").layer(layer), signals.dataset.split("pool")
    names = dimension_names(signals.dataset, vectors.shape[1])
    left, right = st.columns([3, 2], border=True)
    with left:
        first, second, third = st.columns(3)
        present = np.unique(claims[sound]).tolist()
        chosen = first.selectbox(
            "Predicted class", present, 0, classes.__getitem__, CLASS, on_change=_forget_typed
        )
        rows = np.flatnonzero((claims == chosen) & sound)
        rows = rows[:: 1 + len(rows) // MOST_POINTS]
        own = vectors[rows]
        telling = np.argsort(-(own.mean(axis=0) if layer == "logits" else own.std(axis=0)))
        across, up = telling[[0, 1 % len(names)]].tolist()
        across = second.selectbox("Across", range(len(names)), across, names.__getitem__)
        up = third.selectbox("Up", range(len(names)), up, names.__getitem__)
        figure = _outlines(boxes, chosen, [across, up])
        _add_items(figure, own[:, [across, up]], rows, codes[rows])
        figure.update_xaxes(title=charts.plain(names[across]))
        figure.update_yaxes(title=charts.plain(names[up]))
        clicked = charts.clickable(figure, 450, "boxes")
        if clicked != st.session_state.get(CLICKED):
            st.session_state[CLICKED] = clicked
            if clicked is not None:
                _forget_typed()
        markup.muted("Click an item. One that lies in a box here may leave it along another axis.")
    with right:
        row = int(clicked if clicked in rows else rows[(codes[rows] == REJECTED).argmax()])

        def show_its_class() -> None:
            item_id = st.session_state[TYPED].strip()
            if item_id in split.ids and sound[found := split.ids.get_loc(item_id)]:
                st.session_state[CLASS] = int(claims[found])

        typed = st.text_input(
            "Item",
            key=TYPED,
            on_change=show_its_class,
            placeholder="Or type an item's id",
            label_visibility="collapsed",
        ).strip()
        if typed in split.ids:
            row = split.ids.get_loc(typed)
        elif typed:
            markup.notice(f'The pool has no item "{typed}".{did_you_mean(typed, split.ids[:2000])}')
        picture, words = st.columns([1, 2.6] if split.modality != "text" else 2)
        with picture:
            panel.cards(server, rates, [row])
        with words:
            markup.title(split.ids[row], MONITOR_VERDICTS[codes[row]])
            markup.muted(boxes.reason(vectors[row], claims[row], codes[row], layer))
        leaving(signals.dataset, boxes, vectors[row], claims[row])
