"""One's own batches, to revisit; and one's own password."""

import time

import streamlit as st

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.queue_kinds import QUEUE_KINDS
from dlprio_core.review.storage.store import Batch
from dlprio_core.web import grid
from dlprio_core.web.server.state import Server, current
from dlprio_core.web.widgets import frame, markup


def _password(server: Server) -> None:
    with st.form("password", clear_on_submit=True, border=False):
        old = st.text_input("Present password", type="password", autocomplete="current-password")
        new = st.text_input("New password", type="password", autocomplete="new-password")
        if not st.form_submit_button("Change it"):
            return
    name = server.annotator
    if server.attempts.begin(name, "signed in"):
        raise DlprioError("Too many failed attempts. Try again later.")
    if server.accounts.verify(name, old) is None:
        raise DlprioError("The present password is wrong.")
    server.attempts.succeeded(name, "signed in")
    server.accounts.set_password(name, new, keeping=st.context.cookies[server.cookie_name])
    markup.notice("Changed. Your other browsers are signed out.", "success")


def _batches(server: Server) -> dict[str, tuple[str, Batch]]:
    """Those with an answer, latest first, each with a title that no later one changes."""
    engineer, titled = server.visitor.is_engineer, {}
    for number, batch in enumerate(server.session.store.answered_batches(server.annotator), 1):
        kind = QUEUE_KINDS.get(batch.queue)
        if engineer or kind:
            when = time.strftime("%d %b %H:%M", time.localtime(batch.opened_at))
            name = kind.title if kind else batch.queue.capitalize()
            titled[batch.uid] = f"{number}. {name}, {when}", batch
    return dict(reversed(titled.items()))


def draw() -> None:
    server = current()
    batches = _batches(server) if server.exists() else {}
    with st.container(horizontal=True, vertical_alignment="center"):
        markup.heading("My verdicts", "Answer an item again to change your verdict.")
        uid = st.selectbox(
            "Batch",
            list(batches),
            0 if batches else None,
            lambda uid: batches[uid][0],
            placeholder="No batch yet",
            label_visibility="collapsed",
            width=260,
        )
        if server.has_accounts():
            with st.popover("Password", icon=":material/key:"), frame.showing_errors():
                _password(server)
    if uid:
        grid.mount(server, batches[uid][1], revisit=True)
    else:
        markup.notice("You have not answered anything in the grid yet.")
