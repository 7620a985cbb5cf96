"""How many opinions an item gets, what annotators see, and their guidelines."""

import streamlit as st

from dlprio_core.core.files import key_of
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import markup

TIES = {"adjudicate": "Go to an engineer", "first": "Go to the first opinion"}


def draw(server: Server) -> None:
    now = server.session.settings.team
    if now.overlap > (people := len(server.visitors.accounts.all()) or 1):
        text = f"Items may need {now.overlap} opinions, but only {people} can sign in to give one."
        markup.notice(text, "warning")
    with st.form(f"rules-{key_of(now.model_dump())}", border=False):
        left, right = st.columns([2, 3], border=True)
        with left:
            markup.title("Overlap")
            first, second = st.columns(2)
            overlap = first.number_input("Opinions per item", 1, 25, now.overlap)
            about = "How many must agree. With 0, the commonest answer wins."
            quorum = second.number_input("Quorum", 0, 25, now.quorum, help=about)
            ties = st.selectbox("Ties", list(TIES), list(TIES).index(now.ties), TIES.__getitem__)
            in_doubt = "Adaptive: ask again only where an answer is in doubt"
            adaptive = st.toggle(in_doubt, now.adaptive)
            blind = st.toggle("Blind: hide what the model says", now.blind)
            least, minutes = min(1.0, now.lease_minutes), float(now.lease_minutes)
            idle = "Minutes until an idle batch returns"
            lease = st.number_input(idle, least, value=minutes, format="%g")
            markup.muted(
                "These rules also apply to past verdicts: raising the overlap reopens items that "
                "have too few opinions, and lowering it settles them again."
            )
        with right:
            markup.title("Guidelines", "Annotators see them beside the grid, as plain text.")
            guidelines = st.text_area(
                "Guidelines", now.guidelines, 340, label_visibility="collapsed"
            )
        saved = st.form_submit_button("Save", type="primary")
    if saved and quorum > overlap:
        markup.notice("The quorum cannot be more than the opinions per item.", "error")
    elif saved:
        changes = {"overlap": overlap, "quorum": quorum, "ties": ties, "adaptive": adaptive}
        changes |= {"blind": blind, "lease_minutes": lease, "guidelines": guidelines.strip()}
        server.session.set({"team": changes})
        st.session_state["team-said"] = "Saved. Blind mode applies from each person's next batch."
        st.rerun()
