"""The rulings that stand, each with the way to take it back."""

import streamlit as st

from dlprio_core.insights.wording import number
from dlprio_core.team import rulings
from dlprio_core.team.rulings import Place, Ruling
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, gallery, markup

MOST_SHOWN = 4


def _take_back(server: Server, ruling: Ruling) -> None:
    rulings.take_back(server.session.store, ruling, server.annotator)
    st.toast(f"The ruling of {markup.day_and_time(ruling.at)} is taken back.")


def undo_button(server: Server, place: Place) -> None:
    """Offer to take back the visitor's latest ruling in this place, whenever it was given."""
    name, made = server.annotator, rulings.standing(server.session.store)
    if last := next((one for one in made if (one.engineer, one.place) == (name, place)), None):
        about = f"Take back your ruling of {markup.day_and_time(last.at)}"
        undo = buttons.once(_take_back, server, last)
        st.button("Undo", f"undo-{last.uid}", about, undo, shortcut="z")


def _card(server: Server, ruling: Ruling) -> None:
    items = rulings.items_of(server.session.signals, server.session.store, ruling)
    with markup.row():
        when, count = markup.day_and_time(ruling.at), number(len(items), "items")
        markup.muted(f"{ruling.engineer} · {when} · {ruling.place} · {count}")
        take_back = buttons.once(_take_back, server, ruling)
        st.button("Take back", f"take-{ruling.uid}", on_click=take_back)
    figures = ""
    for item in items[items["row"] >= 0].head(MOST_SHOWN).itertuples():
        lines = {item.split: item.item_id, "ruled": item.said}
        figures += gallery.cards(server, item.split, [item.row], [lines])
    gallery.draw(server, figures)
    if gone := int((items["row"] < 0).sum()):
        markup.muted(f"Items that have gone since: {gone:,}.")


def draw(server: Server, place: Place | None = None) -> None:
    """List the rulings, latest first: all of them, or those given in one place."""
    if not server.has_data():
        markup.notice("This project has no data yet.")
        return
    item_id = st.text_input("Item id", placeholder="Any item", width=320)
    standing = rulings.standing(server.session.store, item_id)
    made = [one for one in standing if place in (None, one.place)]
    if not made:
        markup.notice("No ruling stands on that item." if item_id else "No ruling stands.")
    gallery.panels(made, "rulings", lambda ruling: _card(server, ruling))
