"""Mounting the review grid, and the courier that is on every page. Their code is in `static/`."""

from functools import cache
from pathlib import Path

import streamlit as st
from streamlit.components.v2.types import ComponentRenderer

from dlprio_core.review.storage.store import Batch
from dlprio_core.team.accounts import Account
from dlprio_core.web.server.state import Server

FOLDER = Path(__file__).parent
SCRIPTS = {
    "grid": "dom outbox standing sheet inputs tiles hindrances detail dialogs keys main".split(),
    "courier": "dom outbox ../static/double_clicks courier".split(),
}
"""Each is one module, in this order: a component's script cannot import its neighbours."""


@cache
def _component(name: str) -> ComponentRenderer:
    return st.components.v2.component(
        f"dlprio_{name}",
        css=(FOLDER / "grid.css").read_text(encoding="utf-8") if name == "grid" else None,
        js="\n".join((FOLDER / f"{part}.js").read_text(encoding="utf-8") for part in SCRIPTS[name]),
        isolate_styles=False,
    )


def mount(server: Server, batch: Batch, revisit: bool = False) -> None:
    """The grid fetches its batch and stores verdicts by itself. It reruns the page when done."""
    data = {"token": server.token, "batch": batch.uid, "owner": batch.annotator, "revisit": revisit}
    _component("grid")(data=data, key=f"grid-{batch.uid}", on_finished_change=lambda: None)


def mount_courier(visitor: Account, signed_in: bool) -> None:
    """Mount what delivers waiting answers, halves double clicks and shows who is signed in."""
    data = {"name": visitor.name, "role": visitor.role, "team": signed_in}
    with st.container(key="unseen-courier"):
        _component("courier")(data=data, key="courier-component")
