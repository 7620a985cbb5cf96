"""The Team page. Each of its views has a file."""

import streamlit as st

from dlprio_core.web.pages.team import accounts, disputes, people, rules, rulings
from dlprio_core.web.server.state import current
from dlprio_core.web.widgets import markup

VIEWS = {
    "People": people.draw,
    "Adjudicate": disputes.draw,
    "Rulings": rulings.draw,
    "Rules": rules.draw,
    "Accounts": accounts.draw,
}


def draw() -> None:
    server = current()
    if "team-view" not in st.session_state:
        held = server.has_data() and disputes.held_batch(server)
        st.session_state["team-view"] = "Adjudicate" if held else "People"
    with markup.heading_row("Team"):
        view = markup.switch("View", list(VIEWS), key="team-view")
    if said := st.session_state.pop("team-said", None):
        markup.notice(said, "success")
    VIEWS[view](server)
