"""The map: click an item, or lasso many."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import streamlit as st
from streamlit.components.v2.types import ComponentRenderer

from dlprio_core.core.arrays import FloatArray
from dlprio_core.insights import lasso
from dlprio_core.insights.rates import Group, Rates
from dlprio_core.insights.regions import regions
from dlprio_core.insights.wording import shares
from dlprio_core.review.queues.badges import badges_of
from dlprio_core.review.queues.tables import ranking_table
from dlprio_core.signals.groups import GROUPS
from dlprio_core.signals.map import MAP
from dlprio_core.web import STATIC
from dlprio_core.web.pages.regions import found, map_figure, panel
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import gallery, job_panel, markup

HEIGHT, LABELLED = 540, 5
TOOLS = {"displaylogo": False, "scrollZoom": True, "modeBarButtonsToRemove": ["toImage"]}


def _pick(chart: str, key: str, places: FloatArray) -> None:
    """A shape takes in every item within it, also those that the map has no room to draw."""
    selection = st.session_state[chart]["selection"]
    outlines = [np.column_stack([shape["x"], shape["y"]]) for shape in selection["lasso"]]
    for box in selection["box"]:
        outlines.append(np.column_stack([np.repeat(box["x"], 2), np.take(box["y"], [0, 1, 1, 0])]))
    rows = [lasso.inside(places, outline) for outline in outlines]
    rows = rows or [np.array([point["customdata"] for point in selection["points"]], np.int64)]
    picked = np.unique(np.concatenate(rows))
    st.session_state[key] = ("Selection on the map", picked, False) if len(picked) else None


@cache
def _clicks() -> ComponentRenderer:
    return st.components.v2.component("dlprio_clicks", js=(STATIC / "clicks.js").read_text())


def _click(key: str) -> None:
    if point := st.session_state["map-clicks"].get("point"):
        st.session_state[key] = "", np.array([int(point["row"])]), False


def _clear(key: str) -> None:
    st.session_state[key] = None
    st.session_state["map-turn"] = st.session_state.get("map-turn", 0) + 1


def draw(server: Server, rates: Rates) -> None:
    queue, key = rates.queue, found.picked_key(rates)
    if not all(job_panel.ensure(server, signal, queue.split) for signal in (GROUPS, MAP)):
        return
    places, groups = queue.signals.get(MAP, queue.split), regions(rates)
    if "drawn" not in rates.memory:
        rates.memory["drawn"] = lasso.drawn_rows(rates.counted, rates.known)
    rows, picked = rates.memory["drawn"], st.session_state.get(key)
    if not len(rows):
        markup.notice("No item is left to draw: each is unusable or ambiguous.")
        return
    left, right = st.columns([3, 2], border=True)
    with left:
        with st.container(horizontal=True, vertical_alignment="center"):
            colourings = map_figure.colourings(rates)
            name = st.selectbox(
                "Colour by", list(colourings), label_visibility="collapsed", width=190
            )
            total = int(rates.counted.sum())
            sampled = f" It shows {len(rows):,} of {total:,} items." * (len(rows) < total)
            markup.muted(f"Similar items lie together. Click one, or drag round many.{sampled}")
            st.button("Clear", on_click=_clear, args=(key,), disabled=not picked)
        if picked and picked[2]:
            st.session_state[f"{key}-marked"] = st.session_state.get("map-turn"), picked[1]
        # A mark stays through a click on the map, since a new figure would lose the zoom.
        turn, marked = st.session_state.get(f"{key}-marked", (None, None))
        marked = marked if picked and turn == st.session_state.get("map-turn") else None
        figure = map_figure.figure(rates, places, rows, colourings[name], groups[:LABELLED], marked)
        chart = f"map-{st.session_state.get('map-turn', 0)}"
        st.plotly_chart(
            figure,
            height=HEIGHT,
            key=chart,
            on_select=partial(_pick, chart, key, places),
            config=TOOLS,
        )
        _clicks()(data={"chart": chart}, key="map-clicks", on_point_change=partial(_click, key))
    with right:
        chosen = picked[1][rates.counted[picked[1]]] if picked else []
        if len(chosen) == 1:
            _item(server, rates, int(chosen[0]))
        elif picked and len(chosen):
            panel.draw(server, rates, rates.group(picked[0], picked[1]), HEIGHT - 70)
        else:
            _list(rates, groups)


def _list(rates: Rates, groups: Sequence[Group]) -> None:
    markup.title("Regions", f"where {rates.queue.name} are commonest")
    if not groups:
        found.none_found(rates)
    with st.container(height=HEIGHT, border=False):
        for group in groups:
            value, span = shares(group.rate)
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                st.button(group.title, on_click=found.show_on_map, args=(rates, group), width=92)
                words = group.confusion_words(rates.queue.kind)
                markup.bar(f"{value} ({span}) of {len(group.rows):,}. {words}", group.rate.value)


def _item(server: Server, rates: Rates, row: int) -> None:
    queue, rows = rates.queue, np.array([row])
    split = queue.dataset.split(queue.split)
    with st.container(horizontal=True, vertical_alignment="center"):
        markup.title(f"Item {split.ids[row]}")
        panel.review_button(server, rates, f"Item {split.ids[row]}", rows, "item")
    (lines,) = rates.captions([row])
    lines |= {
        badge.title.lower(): badge.marks[marks[row]].name for badge, marks in badges_of(queue)
    }
    lines = {**split.metadata.iloc[row].head(8).to_dict(), **lines}
    gallery.draw(server, gallery.cards(server, queue.split, [row], [lines]), "single")
    markup.muted(ranking_table(queue, rows, queue.fit().ranking)["reason"][0])
