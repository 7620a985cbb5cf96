"""The figure that plays one trace, step by step, beside the part of the input being read."""

import re
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from dlprio_core.core.arrays import FloatArray
from dlprio_core.data.modalities.audio import Clips, decode
from dlprio_core.data.modalities.images import Images
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces.page.chain_map import busiest, places_of
from dlprio_core.traces.reports import Walk
from dlprio_core.traces.signals.points import POINTS
from dlprio_core.traces.signals.state_chain import CHAIN
from dlprio_core.traces.traced_model import dtmc
from dlprio_core.web.widgets.charts import ACCENT, GREY, PALETTE, plain

MOST_FRAMES, MOST_REFERENCES, LINE, MOST_WORDS = 200, 25, 44, 150
SPLITTERS = (r"\S+", r"\w+", r"[^\W_]+", r"[\w']+", r"[^\W\d_]+", r"\w+|[^\w\s]", r"(?s).")
UNNAMED = {"showlegend": False, "hoverinfo": "skip"}
LIT = {"fill": "toself", "fillcolor": "rgba(255, 176, 32, 0.4)", "mode": "none", **UNNAMED}
CURSOR = {"mode": "lines", "line": {"color": "#ffb020", "width": 2, "dash": "dot"}, **UNNAMED}
Patch = tuple[float, float, float, float]
"""The rectangle of the input that a step reads: x0, x1, y0, y1."""


def _image(figure: go.Figure, inputs: Images, row: int, steps: int) -> list[Patch]:
    picture = inputs.open(row).convert("RGB")
    picture.thumbnail((128, 128))
    figure.add_trace(go.Image(z=np.asarray(picture), hoverinfo="skip"), 1, 1)
    edges = np.linspace(-0.5, picture.height - 0.5, steps + 1)
    return [(-0.5, picture.width - 0.5, edges[step], edges[step + 1]) for step in range(steps)]


def _clip(figure: go.Figure, inputs: Clips, row: int, steps: int, seconds: float) -> list[Patch]:
    samples, rate = inputs.decoded(row, decode)
    samples = samples[: round(seconds * rate) or None]
    starts = np.linspace(0, len(samples), 300, False).astype(int)
    peaks = np.maximum.reduceat(np.abs(samples), starts)
    peaks, length = peaks / max(peaks.max(), 1e-9), len(samples) / rate
    times = np.linspace(0, length, len(peaks))
    outline = {"x": np.r_[times, times[::-1]], "y": np.r_[peaks, -peaks[::-1]]}
    style = {"fill": "toself", "line": {"color": ACCENT, "width": 1}, **UNNAMED}
    figure.add_scatter(**outline, **style, row=1, col=1)
    edges = np.linspace(0, length, steps + 1)
    return [(edges[step], edges[step + 1], -1, 1) for step in range(steps)]


def _text(figure: go.Figure, text: str, steps: int, cut: bool) -> list[Patch]:
    """Draw a word per step, split in the usual way that gives as many words as there are steps.

    If none does, and the text was not `cut` short, the steps are spread evenly and marked so.
    """
    splits = [re.findall(pattern, text) or [text] for pattern in SPLITTERS]
    words = min(splits, key=lambda words: abs(len(words) - steps))
    if len(words) != steps:
        where = {"x": 0, "y": 1, "xanchor": "left", "showarrow": False, "font_color": GREY}
        figure.add_annotation(text="The word that is lit is approximate.", **where, row=1, col=1)
    words = words[:steps] if cut else words
    shown = [word[:20] for word in words[:MOST_WORDS]]
    places, x, y = list[Patch](), 0, 0
    for word in shown:
        if x + len(word) > LINE:
            x, y = 0, y - 1
        places.append((x - 0.4, x + len(word) + 0.4, y - 0.45, y + 0.45))
        x += len(word) + 1
    across, up = np.reshape(places, (-1, 2, 2)).mean(axis=2).T
    style = {"mode": "text", "textfont": {"family": "monospace", "size": 12}, **UNNAMED}
    figure.add_scatter(x=across, y=up, text=list(map(plain, shown)), row=1, col=1, **style)
    figure.update_xaxes(range=[-1, LINE + 1], row=1, col=1)
    figure.update_yaxes(range=[min(y, -11) - 1, 1.6], row=1, col=1)
    return [places[min(step * len(words) // steps, len(places) - 1)] for step in range(steps)]


def _input(
    figure: go.Figure, signals: SignalStore, split: str, row: int, steps: int
) -> list[Patch]:
    """Draw the input, and return where each step reads."""
    inputs = signals.dataset.split(split).inputs
    if isinstance(inputs, Images):
        return _image(figure, inputs, row, steps)
    if isinstance(inputs, Clips):
        return _clip(figure, inputs, row, steps, signals.settings.model.seconds)
    assert isinstance(inputs, Texts)
    return _text(figure, inputs.text(row), steps, steps == signals.get(POINTS, split).lengths.max())


def _background(figure: go.Figure, signals: SignalStore, walk: Walk) -> None:
    def add(name: str, places: FloatArray, **style: Any) -> None:
        figure.add_scatter(x=places[:, 0], y=places[:, 1], name=name, row=1, col=2, **style)

    states, sizes = busiest(dtmc(signals), 800)
    centres = places_of(signals.get(CHAIN, "train").centres[states], [0, 1])
    faint = {"size": sizes, "color": GREY, "opacity": 0.15, "line_width": 0}
    add("States", centres, mode="markers", marker=faint, hoverinfo="skip")
    shown = range(min(MOST_REFERENCES, len(walk.references)))
    lines = [np.vstack([places_of(walk.references[k], [0, 1]), [np.nan] * 2]) for k in shown]
    line = {"color": "rgba(31, 157, 99, 0.3)", "width": 1}
    paths = np.vstack([np.zeros((0, 2)), *lines])
    add("References", paths, mode="lines", line=line, hoverinfo="skip")
    if walk.parting is not None:
        parting = places_of(walk.points[[walk.parting]], [0, 1])
        cross = {"symbol": "x", "size": 14, "color": PALETTE[2]}
        add("Where they part", parting, mode="markers", marker=cross)
    steps = 1 + np.arange(len(walk.company))
    style = {"marker_color": PALETTE[1], "showlegend": False, "hoverinfo": "x+y"}
    figure.add_bar(x=steps, y=walk.company, row=2, col=1, **style)


def figure_of(signals: SignalStore, split: str, row: int, walk: Walk) -> go.Figure:
    layout: list[list[Any]] = [[{}, {"rowspan": 2}], [{}, None]]
    sizes = {"column_widths": [0.33, 0.67], "row_heights": [0.72, 0.28]}
    gaps = {"horizontal_spacing": 0.03, "vertical_spacing": 0.06}
    figure = make_subplots(2, 2, specs=layout, **sizes, **gaps)
    count, path = len(walk.points), places_of(walk.points, [0, 1])
    places = _input(figure, signals, split, row, count)
    _background(figure, signals, walk)

    names = [f"State {state}" if state >= 0 else "A new state" for state in walk.states]
    hover = [
        f"Step {k + 1}: {names[k]}, by a {walk.probabilities[k]:.1%} transition"
        for k in range(count)
    ]

    def moving(step: int) -> list[go.Scatter]:
        x0, x1, y0, y1 = places[step]

        marker = {"size": [6] * step + [15], "color": [ACCENT] * step + ["#ffb020"], "opacity": 1}
        return [
            go.Scatter(x=[x0, x1, x1, x0], y=[y0, y0, y1, y1], **LIT),
            go.Scatter(
                x=path[: step + 1, 0],
                y=path[: step + 1, 1],
                mode="lines+markers",
                name="This trace",
                line={"color": ACCENT, "width": 2.5},
                marker=marker,
                hovertext=hover[: step + 1],
                hoverinfo="text",
            ),
            go.Scatter(x=[step + 1] * 2, y=[0, 1], **CURSOR),
        ]

    figure.add_traces(moving(count - 1), [1, 1, 2], [1, 2, 1])
    last = list(range(len(figure.data)))[-3:]
    steps = np.unique(np.linspace(0, count - 1, MOST_FRAMES).astype(int)).tolist()
    figure.frames = [go.Frame(data=moving(step), traces=last, name=str(step + 1)) for step in steps]
    _frame_axes(figure)
    return _with_controls(figure, [str(step + 1) for step in steps])


def _frame_axes(figure: go.Figure) -> None:
    """Fix the ranges, so that they do not move as the trace plays."""
    figure.update_xaxes(visible=False, row=1).update_yaxes(visible=False, row=1)
    on_map = [[trace.x, trace.y] for trace in figure.data if trace.xaxis == "x2" and len(trace.x)]
    low, high = np.nanmin(np.hstack(on_map), axis=1), np.nanmax(np.hstack(on_map), axis=1)
    across, up = np.column_stack([low, high]) + 0.04 * (high - low + 1e-6)[:, None] * [-1, 1]
    figure.update_xaxes(range=across, row=1, col=2).update_yaxes(range=up, row=1, col=2)
    figure.update_yaxes(title="References there", range=[0, 1], tickformat=".0%", row=2, col=1)


def _with_controls(figure: go.Figure, frames: list[str]) -> go.Figure:
    def go_to(names: Any, milliseconds: int = 0) -> dict[str, Any]:
        how = {"mode": "immediate", "frame": {"duration": milliseconds, "redraw": True}}
        return {"method": "animate", "args": [names, how | {"transition": {"duration": 0}}]}

    pace = min(350, 12_000 // len(frames))
    buttons = [{"label": "▶ Play", **go_to(frames, pace)}, {"label": "Pause", **go_to([None])}]
    menu = go.layout.Updatemenu(type="buttons", buttons=buttons, showactive=False)
    menu.update(direction="left", x=0, y=-0.09, xanchor="left")
    menu.update(bgcolor="#dfe2ec", font_color="#181b28")
    steps = [{"label": name, **go_to([name])} for name in frames]
    slider = go.layout.Slider(steps=steps, active=len(frames) - 1, currentvalue_visible=False)
    slider.update(x=0.16, len=0.84, y=-0.06, pad_b=24)
    return figure.update_layout(updatemenus=[menu], sliders=[slider])
