"""Buttons that act once however often they are pressed, and buttons that ask first."""

import threading
from collections.abc import Callable
from typing import Any, ParamSpec

import streamlit as st

from dlprio_core.core.errors import DlprioError, explain
from dlprio_core.session import Session
from dlprio_core.web.widgets import markup

_PROBLEM, _TOAST = "button-problem", "button-toast"
P = ParamSpec("P")


def once(action: Callable[P, object], *arguments: P.args, **named: P.kwargs) -> Callable[[], None]:
    """Return a button's callback, which does nothing on a press before the page is drawn again.

    A user's mistake in it shows at the top of the page.
    """
    unused = threading.Lock()

    def callback() -> None:
        if not unused.acquire(blocking=False):
            return
        try:
            action(*arguments, **named)
        except (DlprioError, OSError) as error:
            st.session_state[_PROBLEM] = explain(error)

    return callback


def show_outcome() -> None:
    """Show what the press that led to this run has left to say."""
    if toast := st.session_state.pop(_TOAST, None):
        st.toast(toast)
    if problem := st.session_state.pop(_PROBLEM, None):
        markup.notice(problem, "error")


def submit_for_next_batch(session: Session, changes: dict[str, Any]) -> None:
    """Draw a form's button that saves these settings."""
    if st.form_submit_button("Use from the next batch"):
        session.set(changes)
        st.session_state[_TOAST] = "Saved. It applies from the next batch."
        st.rerun()


def download(
    label: str,
    make: Callable[[], bytes | str],
    file_name: str,
    check: Callable[[], object],
    **options: Any,
) -> None:
    """Draw a button whose file is made at the click.

    It is a fragment because a rerun of the whole page discards Streamlit's unsent replies, and
    with them the file's address. Only if `check` finds that the file cannot be made is the page
    drawn again, to say why.
    """

    # With a timer, the page redraws when a restarted server is back, which knows no old fragment.
    @st.fragment(run_every="1d")
    def button() -> None:
        if st.download_button(label, make, file_name, **options):
            try:
                check()
            except (DlprioError, OSError):
                st.rerun()

    with st.container(width="content"):
        button()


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
