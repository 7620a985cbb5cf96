"""Coverage by each split, and guided testing with its curves as it runs."""

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from dlprio_core.signals.store import SignalStore
from dlprio_core.traces import guided_testing, reports
from dlprio_core.traces.dtmc import CRITERIA
from dlprio_core.traces.traced_model import traced_splits
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import charts, job_panel, markup

GUIDES = {"transitions": "New transitions", "states": "New states", "none": "Nothing"}
COLOURS = charts.ACCENT, charts.PALETTE[0], charts.GREY
MEANINGS = {
    "bscov": "The share of profiled states visited.",
    "wscov": "The same, weighted by their visits in profiling.",
    "btcov": "The share of profiled transitions taken.",
    "wtcov": "The same, weighted by their counts in profiling.",
    "boundary": "The share visited of the unprofiled cells next to profiled ones.",
}


def _figure(curves: dict[str, guided_testing.Curve], criterion: str) -> go.Figure:
    figure = go.Figure()
    for style, (guide, title) in enumerate(GUIDES.items()):
        if guide in curves:
            run = pd.DataFrame(curves[guide])
            line = {"color": COLOURS[style], "dash": charts.DASHES[style]}
            figure.add_scatter(x=run["calls"], y=run[criterion], name=title, line=line)
    figure.update_traces(mode="lines").update_layout(showlegend=True, xaxis_title="Model calls")
    return figure.update_yaxes(title=CRITERIA[criterion], tickformat=".0%", range=[0, 1.02])


def _curves(signals: SignalStore) -> None:
    if not (curves := guided_testing.curves(signals)):
        markup.muted(
            "It mutates inputs that the model gets right, and keeps those that reach new parts of "
            "the chain. It saves the generated tests whose prediction differs from their seed's."
        )
        return
    for column, criterion in zip(st.columns(2), ("bscov", "btcov"), strict=True):
        with column:
            charts.show(_figure(curves, criterion), 270, f"curve-{criterion}")
    for guide, (*_, last) in curves.items():
        markup.muted(
            f"Guided by {GUIDES[guide].lower()}: {last['calls']:,} calls in "
            f"{last['seconds']:.0f} s gave {last['finds']:,} distinct tests with another "
            f"prediction, in {last['pairs']:,} pairs of seed and wrong class."
        )


def draw(server: Server, signals: SignalStore) -> None:
    covered = {name: reports.coverage(signals, name) for name in traced_splits(signals)}
    with st.container(border=True):
        titles = [(CRITERIA.get(key, "Boundary"), about) for key, about in MEANINGS.items()]
        rows = [[name, *(f"{covered[name][key]:.1%}" for key in MEANINGS)] for name in covered]
        bars = [shares["btcov"] for shares in covered.values()]
        markup.score_table([("Coverage by", ""), *titles], rows, bars)
    with st.container(border=True):
        form = st.form("fuzz", border=False)
        with form, st.container(horizontal=True, vertical_alignment="bottom"):
            markup.title("Coverage-guided testing")
            order = {
                "guide": st.selectbox("Guided by", list(GUIDES), 0, GUIDES.__getitem__, width=180),
                "seeds": st.number_input("Seeds", 1, 10_000, 100, 50, width=140),
                "seconds": st.number_input("Seconds", 1, 86_400, 30, 30, width=140),
            }
            if st.form_submit_button("Start", type="primary", disabled=server.work.busy):
                server.start("fuzz", **order)
                st.rerun()
        if server.work.busy:
            job_panel.watch(server.work)
        else:
            job_panel.outcome(server.work, "fuzz")
        st.fragment(_curves, run_every=1 if server.work.busy else None)(signals)
