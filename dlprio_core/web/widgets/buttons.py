"""Buttons that act once however often they are pressed, and buttons that ask first."""

import threading
from collections.abc import Callable
from typing import Any

import streamlit as st

from dlprio_core.core.errors import DlprioError, explain
from dlprio_core.web.widgets import markup

_PROBLEM = "button-problem"


def once(action: Callable[..., object], *arguments: Any) -> Callable[[], None]:
    """Return a button's callback, which does nothing on a press before the page is drawn again.

    A user's mistake in it shows at the top of the page.
    """
    unused = threading.Lock()

    def callback() -> None:
        if not unused.acquire(blocking=False):
            return
        try:
            action(*arguments)
        except (DlprioError, OSError) as error:
            st.session_state[_PROBLEM] = explain(error)

    return callback


def show_problem() -> None:
    if problem := st.session_state.pop(_PROBLEM, None):
        markup.notice(problem, "error")


@st.dialog("Are you sure?")
def _ask(consequence: str, answer: str, act: Callable[[], None]) -> None:
    markup.text(consequence)
    with st.container(horizontal=True, horizontal_alignment="right"):
        if st.button("No"):
            st.rerun()
        if st.button(answer, type="primary"):
            act()
            st.rerun()


def confirmed(
    title: str, consequence: str, answer: str, act: Callable[[], object], **options: Any
) -> None:
    """Draw a button that states the `consequence`, and acts only once `answer` is pressed too.

    Only the consequence may hold users' text.
    """
    if st.button(title, **options):
        _ask(consequence, answer, once(act))
