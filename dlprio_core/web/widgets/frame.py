"""What surrounds every page: the logo, the shared style, and one place where errors show."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from dlprio_core.core.errors import DlprioError, UndecidedError, explain
from dlprio_core.team.accounts import Account
from dlprio_core.web import STATIC, grid, static_text
from dlprio_core.web.server.state import current
from dlprio_core.web.widgets import buttons, markup

_PAGES = "last-two-pages"


@contextmanager
def page(title: str) -> Iterator[None]:
    icon = static_text("icon.svg")
    st.set_page_config(title if title == "dlprio" else f"{title} · dlprio", icon, layout="wide")
    st.logo(static_text("logo.svg"), size="large")
    st.html(STATIC / "app.css")
    st.session_state[_PAGES] = st.session_state.get(_PAGES, ("", ""))[1], title
    with showing_errors():
        yield


def has_just_arrived() -> bool:
    """Return whether the visitor was on another page until this run."""
    before, now = st.session_state[_PAGES]
    return bool(before != now)


def ask_to_sign_in() -> None:
    st.html('<div class="dl-notice">Please <a href="sign-in" target="_self">sign in</a>.</div>')


def greet(visitor: Account) -> None:
    server = current()
    if context := get_script_run_ctx():
        server.visitors.drawn_for[context.session_id] = visitor
    grid.mount_courier(visitor, server.visitors.have_accounts())
    buttons.show_outcome()


@contextmanager
def showing_errors() -> Iterator[None]:
    """End the block at a user's mistake, and show its one message."""
    try:
        yield
    except UndecidedError as question:
        markup.notice(f"{question.finding} An engineer must decide on the Project page.", "error")
    except (DlprioError, OSError) as error:
        markup.notice(explain(error), "error")
