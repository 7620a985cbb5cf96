"""Mounting the review grid, whose code is in `static/grid/`."""

from functools import cache

import streamlit as st
from streamlit.components.v2.types import ComponentRenderer

from dlprio_core.review.store import Batch
from dlprio_core.web.frame import STATIC
from dlprio_core.web.server import Server

SCRIPTS = ("dom", "outbox", "sheet", "inputs", "tiles", "detail", "dialogs", "keys", "main")
"""One module, in this order: a component's script cannot import its neighbours."""


@cache
def _component() -> ComponentRenderer:
    folder = STATIC / "grid"
    return st.components.v2.component(
        "dlprio_grid",
        css=(folder / "grid.css").read_text(encoding="utf-8"),
        js="\n".join((folder / f"{name}.js").read_text(encoding="utf-8") for name in SCRIPTS),
        isolate_styles=False,
    )


def mount(server: Server, batch: Batch) -> None:
    """The grid fetches its batch and stores verdicts by itself. It reruns the page when done."""
    data = {"token": server.token, "batch": batch.uid}
    _component()(data=data, key=f"grid-{batch.uid}", on_finished_change=lambda: None)
