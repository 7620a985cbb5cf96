"""The app: the only Streamlit code in the package."""

from functools import cache
from pathlib import Path

import streamlit as st
from streamlit.components.v2.types import ComponentRenderer

STATIC = Path(__file__).with_name("static")


def static_text(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


@cache
def static_component(name: str) -> ComponentRenderer:
    """Return the component that a script in `static/` makes."""
    return st.components.v2.component(f"dlprio_{name}", js=static_text(f"{name}.js"))
