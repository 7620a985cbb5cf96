"""One's own batches, to revisit; and one's own password."""

import streamlit as st

from dlprio_core.core.errors import DlprioError
from dlprio_core.review.storage.store import Batch
from dlprio_core.web import grid
from dlprio_core.web.server import access
from dlprio_core.web.server.state import Server, current
from dlprio_core.web.widgets import frame, markup


def _password(server: Server) -> None:
    with st.form("password", clear_on_submit=True, border=False):
        old = st.text_input("Present password", type="password", autocomplete="current-password")
        new = st.text_input("New password", type="password", autocomplete="new-password")
        if not st.form_submit_button("Change it"):
            return
    name, visitors = server.annotator, server.visitors
    if visitors.attempts.begin(name, "signed in"):
        raise DlprioError("Too many failed attempts. Try again later.")
    if visitors.accounts.verify(name, old) is None:
        raise DlprioError("The present password is wrong.")
    visitors.attempts.succeeded(name, "signed in")
    visitors.accounts.set_password(name, new, keeping=st.context.cookies[visitors.cookie_name])
    markup.notice("Changed. Your other browsers are signed out.", "success")


def _batches(server: Server) -> dict[str, tuple[str, Batch]]:
    """Return the answered batches, latest first, with titles that no later one changes."""
    visitor, titled = server.visitor, {}
    for number, batch in enumerate(server.session.store.answered_batches(visitor.name), 1):
        if access.may_open(visitor, batch):
            when = markup.day_and_time(batch.opened_at)
            name = access.PAGES.get(batch.queue, batch.queue.capitalize())
            titled[batch.uid] = f"{number}. {name}, {when}", batch
    return dict(reversed(titled.items()))


def draw() -> None:
    server = current()
    batches = _batches(server) if server.exists() else {}
    with markup.heading_row("My verdicts", "Answer an item again to change your verdict."):
        uid = st.selectbox(
            "Batch",
            list(batches),
            0 if batches else None,
            lambda uid: batches[uid][0],
            placeholder="No batch yet",
            label_visibility="collapsed",
            width=260,
        )
        if server.visitors.have_accounts():
            with st.popover("Password", icon=":material/key:"), frame.showing_errors():
                _password(server)
    if uid:
        grid.mount(server, batches[uid][1], revisit=True)
    else:
        markup.notice("You have not answered anything in the grid yet.")
