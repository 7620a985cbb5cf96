"""The regions that were found automatically."""

from typing import NamedTuple

import streamlit as st

from dlprio_core.core.arrays import IntArray
from dlprio_core.insights.rates import Group, Rates
from dlprio_core.insights.regions import regions
from dlprio_core.signals.groups import GROUPS
from dlprio_core.signals.meanings import MEANINGS
from dlprio_core.web.pages.regions import panel
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import job_panel, markup

EXAMPLES = {"text": 4, "audio": 6}


class Picked(NamedTuple):
    """The items that are picked on the map."""

    title: str
    rows: IntArray
    marked: bool = False
    """The map dims the others."""


def picked_key(rates: Rates) -> str:
    """Return where the session keeps the map's `Picked`."""
    queue = rates.queue
    return f"picked-{queue.name}-{queue.dataset.split(queue.split).inputs_key}"


def show_on_map(rates: Rates, group: Group) -> None:
    st.session_state[picked_key(rates)] = Picked(group.title, group.rows, marked=True)
    st.session_state["regions-view"] = "Map"


def none_found(rates: Rates) -> None:
    markup.notice(f"No group of similar items stands out for its {rates.queue.name}.")


def _offer_words(server: Server, rates: Rates) -> None:
    signals, split = rates.queue.signals, rates.queue.split
    if signals.dataset.modality != "image" or signals.lookup(MEANINGS, split) is not None:
        return
    about = "A text-image encoder is downloaded, and looks at each image once."
    job_panel.offer(server, MEANINGS, split, "Say in words what each is about", help=about)


def draw(server: Server, rates: Rates) -> None:
    queue = rates.queue
    if not job_panel.ensure(server, GROUPS, queue.split):
        return
    if not (groups := regions(rates)):
        none_found(rates)
        return
    markup.muted(f"Groups of similar items in which {queue.name} are commonest. {panel.ROUGH}")
    _offer_words(server, rates)
    for group in groups:
        with st.container(border=True):
            with markup.title_row(group.title, panel.facts(group, rates.queue.kind)):
                key = f"map-{group.title}"
                st.button("Show on the map", key, on_click=show_on_map, args=(rates, group))
                panel.open_button(server, rates, group.title, group.rows)
                panel.review_button(server, rates, group.title, group.rows, group.title)
            count = EXAMPLES.get(queue.dataset.modality, 11)
            panel.cards(server, rates, rates.examples(group.rows, count))
