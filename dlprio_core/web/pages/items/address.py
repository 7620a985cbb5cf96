"""The view that the page's address holds. No control keeps a state of its own."""

from typing import Any

import streamlit as st

from dlprio_core.browsing.view import View
from dlprio_core.core.files import key_of
from dlprio_core.web.widgets import buttons


def read() -> View:
    query = st.query_params
    return View.of_query((name, value) for name in query for value in query.get_all(name))


def show(view: View) -> None:
    st.query_params.from_dict(view.query())


def bound(view: View, field: str, **reset: Any) -> dict[str, Any]:
    """Return the options that make a control write a field of the view, and `reset` others."""
    turns: dict[str, tuple[object, int]] = st.session_state.setdefault("items-turns", {})
    value, turn = turns.get(field, (None, 0))
    if value != (now := (view.split, getattr(view, field))):  # a new key takes the new default
        turns[field] = now, (turn := turn + 1)
    key = key_of("items", field, turn)

    def write() -> None:
        chosen = st.session_state[key]
        show(read().changed(**{field: "" if chosen is None else chosen}, **reset))

    return {"key": key, "on_change": buttons.once(write)}
