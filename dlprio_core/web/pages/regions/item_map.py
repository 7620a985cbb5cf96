"""The map: click an item, or lasso many."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import streamlit as st

from dlprio_core.core.arrays import FloatArray
from dlprio_core.insights import lasso
from dlprio_core.insights.rates import Group, Rates
from dlprio_core.insights.regions import regions
from dlprio_core.insights.wording import shares
from dlprio_core.review.queues.badges import badges_of
from dlprio_core.review.queues.tables import ranking_table
from dlprio_core.signals.groups import GROUPS
from dlprio_core.signals.map import MAP, rough_map
from dlprio_core.web import static_component
from dlprio_core.web.pages.regions import found, map_figure, panel
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import gallery, job_panel, markup

HEIGHT, LABELLED = 540, 5
TOOLS = {"displaylogo": False, "scrollZoom": True, "modeBarButtonsToRemove": ["toImage"]}


def _pick(chart: str, key: str, places: FloatArray) -> None:
    """Pick every item within the drawn shape, also those that the map has no room to draw."""
    selection = st.session_state[chart]["selection"]
    outlines = [np.column_stack([shape["x"], shape["y"]]) for shape in selection["lasso"]]
    for rectangle in selection["box"]:
        corners = np.repeat(rectangle["x"], 2), np.take(rectangle["y"], [0, 1, 1, 0])
        outlines.append(np.column_stack(corners))
    rows = [lasso.inside(places, outline) for outline in outlines]
    rows = rows or [np.array([point["customdata"] for point in selection["points"]], np.int64)]
    picked = np.unique(np.concatenate(rows))
    st.session_state[key] = found.Picked("Selection on the map", picked) if len(picked) else None


def _click(key: str) -> None:
    if point := st.session_state["map-clicks"].get("point"):
        st.session_state[key] = found.Picked("", np.array([int(point["row"])]))


def _clear(key: str) -> None:
    st.session_state[key] = None
    st.session_state["map-turn"] = st.session_state.get("map-turn", 0) + 1


def _places(server: Server, rates: Rates) -> tuple[FloatArray, bool]:
    """Return each item's place, and whether it is only rough while the map is computed."""
    queue = rates.queue
    with st.container(key="jobs"):  # always there, so that the map below keeps its place
        if job_panel.ensure(server, MAP, queue.split):
            return queue.signals.get(MAP, queue.split), False
    server.work.give_way()  # to the drawing of this page
    if "rough map" not in rates.memory:
        rates.memory["rough map"] = rough_map(queue.signals.get(GROUPS, queue.split)[0])
    return rates.memory["rough map"], True


def draw(server: Server, rates: Rates) -> None:
    queue, key = rates.queue, found.picked_key(rates)
    if not job_panel.ensure(server, GROUPS, queue.split):
        return
    (places, is_rough), groups = _places(server, rates), regions(rates)
    if "drawn" not in rates.memory:
        rates.memory["drawn"] = lasso.drawn_rows(rates.counted, rates.known)
    rows, picked = rates.memory["drawn"], st.session_state.get(key)
    if not len(rows):
        markup.notice("No item is left to draw: each is unusable or ambiguous.")
        return
    left, right = st.columns([3, 2], border=True)
    with left:
        with markup.row():
            colourings = map_figure.colourings(rates)
            names = list(colourings)
            name = st.selectbox("Colour by", names, label_visibility="collapsed", width=190)
            total = int(rates.counted.sum())
            sampled = f" It shows {len(rows):,} of {total:,} items." if len(rows) < total else ""
            about = "Items lie roughly, by group." if is_rough else "Similar items lie together."
            markup.muted(f"{about} Click one, or drag round many.{sampled}")
            st.button("Clear", on_click=_clear, args=(key,), disabled=not picked)
        if picked and picked.marked:
            st.session_state[f"{key}-marked"] = st.session_state.get("map-turn"), picked.rows
        # A mark stays through a click on the map, since a new figure would lose the zoom.
        turn, marked = st.session_state.get(f"{key}-marked", (None, None))
        marked = marked if picked and turn == st.session_state.get("map-turn") else None
        figure = map_figure.figure(rates, places, rows, colourings[name], groups[:LABELLED], marked)
        # The zoom and the lasso of the rough map would mean nothing on the final one.
        chart = f"map-{st.session_state.get('map-turn', 0)}{'-rough' if is_rough else ''}"
        pick = partial(_pick, chart, key, places)
        st.plotly_chart(figure, height=HEIGHT, key=chart, on_select=pick, config=TOOLS)
        clicks = static_component("clicks")
        clicks(data={"chart": chart}, key="map-clicks", on_point_change=partial(_click, key))
    with right:
        chosen = picked.rows[rates.counted[picked.rows]] if picked else []
        if len(chosen) == 1:
            _item(server, rates, int(chosen[0]))
        elif picked and len(chosen):
            panel.draw(server, rates, rates.group(picked.title, picked.rows), HEIGHT - 70)
        else:
            _list(rates, groups)


def _list(rates: Rates, groups: Sequence[Group]) -> None:
    markup.title("Regions", f"where {rates.queue.name} are commonest")
    if not groups:
        found.none_found(rates)
    with st.container(height=HEIGHT, border=False):
        for group in groups:
            value, interval = shares(group.rate)
            with markup.row(wrap=False):
                st.button(group.title, on_click=found.show_on_map, args=(rates, group), width=100)
                words = "; ".join(
                    filter(None, (group.about, group.confusion_words(rates.queue.kind)))
                )
                rate = f"{value} ({interval}) of {len(group.rows):,}"
                markup.bar(f"{rate}. {words}", group.rate.value)


def _item(server: Server, rates: Rates, row: int) -> None:
    queue, rows = rates.queue, np.array([row])
    split = queue.dataset.split(queue.split)
    title = f"Item {split.ids[row]}"
    with markup.title_row(title):
        panel.review_button(server, rates, title, rows, "item")
    (lines,) = rates.captions([row])
    for badge, marks in badges_of(queue):
        lines[badge.title.lower()] = badge.marks[marks[row]].name
    lines = {**split.metadata.iloc[row].head(8).to_dict(), **lines}
    gallery.draw(server, gallery.cards(server, queue.split, [row], [lines]), "single")
    markup.muted(ranking_table(queue, rows, queue.fit().ranking)["reason"][0])
