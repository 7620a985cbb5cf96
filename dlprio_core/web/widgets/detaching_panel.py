"""Asking what is to become of verdicts that a change would detach."""

from functools import partial

import streamlit as st

from dlprio_core.core.errors import DlprioError
from dlprio_core.insights.wording import number
from dlprio_core.review import detaching
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, markup


def _decide(server: Server, keep: bool) -> None:
    server.session.decide(keep_by_id=keep, detach=not keep)
    server.scan()


def draw(server: Server) -> bool:
    """Put the open question, if there is one, and return whether there is."""
    try:
        question = detaching.open_question(server.session.signals, server.session.store)
    except DlprioError:  # the sources cannot be read yet, which the page says itself
        return False
    if question is None:
        return False
    with st.container(border=True):
        markup.notice(question.finding, "warning")
        with markup.row():
            if question.keepable:
                buttons.confirmed(
                    "Keep them",
                    f"This attaches {number(question.keepable, 'verdicts')} to the changed items. "
                    "Do it only if they are the same items.",
                    "They are the same",
                    partial(_decide, server, keep=True),
                    type="primary",
                )
            buttons.confirmed(
                "Go on without them",
                f"Rankings, estimates and exports leave out {number(question.verdicts, 'verdicts')}"
                ". They stay in the log, and count again only if the change is taken back.",
                "Leave them out",
                partial(_decide, server, keep=False),
            )
            markup.muted("Or take the change back, and scan again.")
    return True
