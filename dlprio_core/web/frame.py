"""What surrounds every page: the logo, the shared style, and one place where errors show."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import streamlit as st

from dlprio_core.errors import DlprioError, explain
from dlprio_core.web import markup

STATIC = Path(__file__).with_name("static")


@contextmanager
def page(title: str) -> Iterator[None]:
    icon = (STATIC / "icon.svg").read_text()
    st.set_page_config(title if title == "dlprio" else f"{title} · dlprio", icon, layout="wide")
    st.logo((STATIC / "logo.svg").read_text(), size="large")
    st.html(STATIC / "app.css")
    with showing_errors():
        yield


@contextmanager
def showing_errors() -> Iterator[None]:
    """End the block at a user's mistake, and show its one message."""
    try:
        yield
    except (DlprioError, OSError) as error:
        markup.notice(explain(error), "error")
