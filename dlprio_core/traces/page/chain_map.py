"""The chain on two principal axes."""

from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces import reports
from dlprio_core.traces.dtmc import Dtmc
from dlprio_core.traces.signals.points import AXES
from dlprio_core.traces.signals.state_chain import CHAIN
from dlprio_core.traces.traced_model import dtmc
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import charts, markup

MOST_STATES = 4000
BANDS = ((0, 0.1, 0.5, 0.25), (0.1, 0.3, 1.2, 0.4), (0.3, 0.6, 2.2, 0.55), (0.6, 1.01, 3.5, 0.7))
"""The range of probability that each width and opacity of line stands for."""
STEPS = [[0, "#12b5a5"], [0.5, charts.ACCENT], [1, "#e08a00"]]


def places_of(points: FloatArray, axes: list[int]) -> FloatArray:
    """Place points on two axes. States that are only one wide lie on a line."""
    return np.pad(points, ((0, 0), (0, 1)))[:, axes]


def segments(starts: FloatArray, ends: FloatArray) -> dict[str, FloatArray]:
    """Join each start to its end, as one line with gaps."""
    joined = np.stack([starts, ends, np.full_like(starts, np.nan)], axis=1).reshape(-1, 2)
    return {"x": joined[:, 0], "y": joined[:, 1]}


def busiest(chain: Dtmc, most: int) -> tuple[IntArray, FloatArray]:
    """Return the most visited states, and the size of each one's marker."""
    states = np.argsort(-chain.visits, kind="stable")[: min(most, len(chain.codes) - 1)]
    largest = float(np.clip(800 / np.sqrt(len(states)), 12, 34))
    return states, 3 + (largest - 3) * np.sqrt(chain.visits[states] / chain.visits.max())


def _figure(signals: SignalStore, chain: Dtmc, axes: list[int], moves: IntArray) -> go.Figure:
    built, figure = signals.get(CHAIN, "train"), go.Figure()
    places, chances = places_of(built.centres, axes), chain.probabilities[moves]
    if hidden := [axis for axis in range(chain.grid.k) if axis not in axes]:
        # States that differ only along another axis would hide one another.
        depth = chain.grid.decode(chain.codes)[:, hidden[:1]] / chain.grid.m - 0.5
        places = places + depth * [0.75, 0.55] * np.ptp(places, axis=0) / chain.grid.m
    for low, high, width, opacity in BANDS:
        band = moves[(low <= chances) & (chances < high)]
        figure.add_scattergl(
            **segments(places[chain.sources[band]], places[chain.targets[band]]),
            mode="lines",
            name=f"{low:.0%} to {min(high, 1):.0%}",
            line={"color": f"rgba(139, 144, 163, {opacity})", "width": width},
            hoverinfo="skip",
        )
    states, sizes = busiest(chain, MOST_STATES)
    bar = {"title": "Mean step", "thickness": 10, "len": 0.6, "outlinewidth": 0}
    colouring = {"color": built.steps[states], "colorscale": STEPS, "colorbar": bar}
    figure.add_scattergl(
        x=places[states, 0],
        y=places[states, 1],
        mode="markers",
        showlegend=False,
        customdata=states.tolist(),
        hovertext=[f"State {state}: {chain.visits[state]:,} visits" for state in states],
        hoverinfo="text",
        marker={"size": sizes, "opacity": 0.8, "line_width": 0, **colouring},
    )
    shares = np.r_[signals.get(AXES, "train").explained, 0]
    titles = [f"Axis {axis + 1} ({shares[axis]:.0%} of the variance)" for axis in axes]
    figure.update_xaxes(title=titles[0], zeroline=False)
    return figure.update_yaxes(title=titles[1], showgrid=False, zeroline=False)


def _ways_out(chain: Dtmc, state: int) -> None:
    moves = np.flatnonzero(chain.sources == state)
    moves = moves[np.argsort(-chain.counts[moves], kind="stable")][:10]
    cell = chain.grid.decode(chain.codes[[state]])[0].tolist()
    if state:
        markup.title(f"From state {state}", f"cell {tuple(cell)}; {chain.visits[state]:,} visits")
    else:
        markup.title("From the start", "Click a state to see its own.")
    targets, counts = chain.targets[moves], chain.counts[moves]
    chances = chain.probabilities[moves].tolist()
    rows = [
        ["Itself" if to == state else f"State {to}", f"{count:,}", f"{chance:.1%}"]
        for to, count, chance in zip(targets, counts, chances, strict=True)
    ]
    markup.score_table([("To", ""), ("Times", ""), ("Probability", "")], rows, chances)


def draw(server: Server, signals: SignalStore) -> None:
    chain, facts = dtmc(signals), reports.summary(signals)
    width = signals.get(CHAIN, "train").centres.shape[1]
    left, right = st.columns([7, 3], border=True)
    with left:
        with markup.row():
            size = f"{facts['states']:,} states and {facts['transitions']:,} transitions"
            markup.title(size, f"from {facts['items']:,} items")
            pairs = [[a, b] for b in range(1, max(2, min(width, 4))) for a in range(b)]
            small: dict[str, Any] = {"label_visibility": "collapsed", "width": 140}
            axes = st.selectbox(
                "Axes", pairs, 0, lambda p: f"Axes {p[0] + 1} and {p[1] + 1}", **small
            )
            edges = st.selectbox("Edges", [100, 300, 1000, 5000], 1, "{:,} edges".format, **small)
        moves = np.flatnonzero((chain.sources > 0) & (chain.sources != chain.targets))
        moves = moves[np.argsort(-chain.counts[moves], kind="stable")][:edges]
        clicked = charts.clickable(_figure(signals, chain, axes, moves), 500, "chain", zoom=True)
        is_cut = facts["states"] > MOST_STATES
        some = f" It shows the {MOST_STATES:,} busiest states." if is_cut else ""
        markup.muted(
            "Size shows a state's visits, and width the probability of the busiest edges. States "
            f"that share a place are fanned out.{some}"
        )
    with right:
        _ways_out(chain, int(clicked or 0))
