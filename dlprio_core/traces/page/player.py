"""The figure that plays one trace, step by step, beside the part of the input being read."""

import re
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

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
HIGHLIGHT = "rgba(255, 176, 32, 0.4)"
Box = tuple[float, float, float, float]


def _image(figure: go.Figure, inputs: Images, row: int, steps: int) -> list[Box]:
    picture = inputs.open(row).convert("RGB")
    picture.thumbnail((128, 128))
    figure.add_trace(go.Image(z=np.asarray(picture), hoverinfo="skip"), 1, 1)
    edges = np.linspace(-0.5, picture.height - 0.5, steps + 1)
    return [(-0.5, picture.width - 0.5, edges[step], edges[step + 1]) for step in range(steps)]


def _clip(figure: go.Figure, inputs: Clips, row: int, steps: int, seconds: float) -> list[Box]:
    samples, rate = inputs.decoded(row, decode)
    samples = samples[: round(seconds * rate) or None]
    peaks = np.maximum.reduceat(
        np.abs(samples), np.linspace(0, len(samples), 300, False).astype(int)
    )
    peaks, length = peaks / max(peaks.max(), 1e-9), len(samples) / rate
    times = np.linspace(0, length, len(peaks))
    outline = {"x": np.r_[times, times[::-1]], "y": np.r_[peaks, -peaks[::-1]]}
    look = {"fill": "toself", "line": {"color": ACCENT, "width": 1}, "hoverinfo": "skip"}
    figure.add_trace(go.Scatter(**outline, **look, showlegend=False), 1, 1)
    edges = np.linspace(0, length, steps + 1)
    return [(edges[step], edges[step + 1], -1, 1) for step in range(steps)]


def _text(figure: go.Figure, text: str, steps: int, cut: bool) -> list[Box]:
    """One step per word, by the usual way to split that gives as many words as there are steps.

    If none does, and the text was not `cut` short, the steps are spread evenly and marked so.
    """
    splits = [re.findall(pattern, text) or [text] for pattern in SPLITTERS]
    words = min(splits, key=lambda words: abs(len(words) - steps))
    if len(words) != steps:
        where = {"x": 0, "y": 1, "xanchor": "left", "showarrow": False, "font_color": GREY}
        figure.add_annotation(text="The word that is lit is approximate.", **where, row=1, col=1)
    words = words[:steps] if cut else words
    count, words, boxes, x, y = len(words), [w[:20] for w in words[:MOST_WORDS]], list[Box](), 0, 0
    for word in words:
        x, y = (0, y - 1) if x + len(word) > LINE else (x, y)
        boxes.append((x - 0.4, x + len(word) + 0.4, y - 0.45, y + 0.45))
        x += len(word) + 1
    middles = {"x": [(b[0] + b[1]) / 2 for b in boxes], "y": [(b[2] + b[3]) / 2 for b in boxes]}
    look = {"mode": "text", "textfont": {"family": "monospace", "size": 12}, "hoverinfo": "skip"}
    figure.add_trace(
        go.Scatter(**middles, text=list(map(plain, words)), showlegend=False, **look), 1, 1
    )
    figure.update_xaxes(range=[-1, LINE + 1], row=1, col=1)
    figure.update_yaxes(range=[min(y, -11) - 1, 1.6], row=1, col=1)
    return [boxes[min(step * count // steps, len(boxes) - 1)] for step in range(steps)]


def _input(figure: go.Figure, signals: SignalStore, split: str, row: int, steps: int) -> list[Box]:
    """Draws the input, and returns where each step reads."""
    inputs = signals.dataset.split(split).inputs
    if isinstance(inputs, Images):
        return _image(figure, inputs, row, steps)
    if isinstance(inputs, Clips):
        return _clip(figure, inputs, row, steps, signals.settings.model.seconds)
    assert isinstance(inputs, Texts)
    return _text(figure, inputs.text(row), steps, steps == signals.get(POINTS, split).lengths.max())


def _background(figure: go.Figure, signals: SignalStore, walk: Walk) -> None:
    states, sizes = busiest(dtmc(signals), 800)
    x, y = places_of(signals.get(CHAIN, "train").centres[states], [0, 1]).T
    faint = {"size": sizes, "color": GREY, "opacity": 0.15, "line_width": 0}
    figure.add_trace(
        go.Scatter(x=x, y=y, mode="markers", marker=faint, name="States", hoverinfo="skip"), 1, 2
    )
    shown = range(min(MOST_REFERENCES, len(walk.references)))
    lines = [np.vstack([places_of(walk.references[k], [0, 1]), [np.nan] * 2]) for k in shown]
    x, y = np.vstack([np.zeros((0, 2)), *lines]).T
    line = {"color": "rgba(31, 157, 99, 0.3)", "width": 1}
    figure.add_trace(
        go.Scatter(x=x, y=y, mode="lines", line=line, name="References", hoverinfo="skip"), 1, 2
    )
    if walk.parting is not None:
        x, y = places_of(walk.points[[walk.parting]], [0, 1]).T
        cross = {"symbol": "x", "size": 14, "color": PALETTE[2]}
        figure.add_trace(
            go.Scatter(x=x, y=y, mode="markers", marker=cross, name="Where they part"), 1, 2
        )
    steps = 1 + np.arange(len(walk.company))
    bars = go.Bar(
        x=steps, y=walk.company, marker_color=PALETTE[1], showlegend=False, hoverinfo="x+y"
    )
    figure.add_trace(bars, 2, 1)


def figure_of(signals: SignalStore, split: str, row: int, walk: Walk) -> go.Figure:
    layout: list[list[Any]] = [[{}, {"rowspan": 2}], [{}, None]]
    figure = make_subplots(
        2,
        2,
        specs=layout,
        column_widths=[0.33, 0.67],
        row_heights=[0.72, 0.28],
        horizontal_spacing=0.03,
        vertical_spacing=0.06,
    )
    count, path = len(walk.points), places_of(walk.points, [0, 1])
    boxes = _input(figure, signals, split, row, count)
    _background(figure, signals, walk)

    def moving(step: int) -> list[go.Scatter]:
        x0, x1, y0, y1 = boxes[step]
        lit = {
            "fill": "toself",
            "fillcolor": HIGHLIGHT,
            "mode": "none",
            "showlegend": False,
            "hoverinfo": "skip",
        }
        names = [f"State {state}" if state >= 0 else "A new state" for state in walk.states]
        hover = [
            f"Step {k + 1}: {names[k]}, by a {walk.probabilities[k]:.1%} transition"
            for k in range(step + 1)
        ]
        marker = {"size": [6] * step + [15], "color": [ACCENT] * step + ["#ffb020"], "opacity": 1}
        return [
            go.Scatter(x=[x0, x1, x1, x0], y=[y0, y0, y1, y1], **lit),
            go.Scatter(
                x=path[: step + 1, 0],
                y=path[: step + 1, 1],
                mode="lines+markers",
                name="This trace",
                line={"color": ACCENT, "width": 2.5},
                marker=marker,
                hovertext=hover,
                hoverinfo="text",
            ),
            go.Scatter(x=step + np.array([0.5, 1.5, 1.5, 0.5]), y=[0, 0, 1, 1], **lit),
        ]

    figure.add_traces(moving(count - 1), [1, 1, 2], [1, 2, 1])
    last = list(range(len(figure.data)))[-3:]
    steps = np.unique(np.linspace(0, count - 1, MOST_FRAMES).astype(int)).tolist()
    figure.frames = [go.Frame(data=moving(step), traces=last, name=str(step + 1)) for step in steps]
    return _with_controls(figure, [str(step + 1) for step in steps])


def _with_controls(figure: go.Figure, frames: list[str]) -> go.Figure:
    def go_to(names: Any, milliseconds: int = 0) -> dict[str, Any]:
        how = {"mode": "immediate", "frame": {"duration": milliseconds, "redraw": True}}
        return {"method": "animate", "args": [names, how | {"transition": {"duration": 0}}]}

    pace = min(350, 12_000 // len(frames))
    buttons = [{"label": "▶ Play", **go_to(frames, pace)}, {"label": "Pause", **go_to([None])}]
    look = {"bgcolor": "#dfe2ec", "font": {"color": "#181b28"}, "showactive": False}
    slider = {
        "x": 0.16,
        "len": 0.84,
        "y": -0.06,
        "active": len(frames) - 1,
        "currentvalue": {"visible": False},
        "pad": {"b": 24},
    }
    for row, col in ((1, 1), (1, 2)):
        figure.update_xaxes(visible=False, row=row, col=col).update_yaxes(
            visible=False, row=row, col=col
        )
    every = np.hstack(
        [[trace.x, trace.y] for trace in figure.data if trace.xaxis == "x2" and len(trace.x)]
    )
    low, high = np.nanmin(every, axis=1), np.nanmax(every, axis=1)
    span = np.column_stack([low, high]) + 0.04 * (high - low + 1e-6)[:, None] * [-1, 1]
    figure.update_xaxes(range=span[0], row=1, col=2).update_yaxes(range=span[1], row=1, col=2)
    figure.update_yaxes(title="References there", range=[0, 1], tickformat=".0%", row=2, col=1)
    return figure.update_layout(
        updatemenus=[
            {
                "type": "buttons",
                "direction": "left",
                "x": 0,
                "y": -0.09,
                "xanchor": "left",
                "buttons": buttons,
                **look,
            }
        ],
        sliders=[{**slider, "steps": [{"label": name, **go_to([name])} for name in frames]}],
    )
