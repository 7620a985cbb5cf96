"""Mounting the review grid, and the courier that is on every page."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path

import streamlit as st
from streamlit.components.v2.types import ComponentRenderer

from dlprio_core.browsing.view import View
from dlprio_core.core.files import key_of
from dlprio_core.review.storage.store import Batch
from dlprio_core.team.accounts import Account
from dlprio_core.web.server.state import Server

FOLDER = Path(__file__).parent
# A component's script cannot import its neighbours, so each is joined into one, in this order.
GRID = """dom outbox standing selection sheet view_sheet inputs tiles view_tiles hindrances detail
    dialogs keys layout editor grid batch_grid items_grid main""".split()
COURIER = "dom outbox ../static/double_clicks courier".split()


def _joined(names: list[str]) -> str:
    return "\n".join((FOLDER / f"{name}.js").read_text(encoding="utf-8") for name in names)


def _task_file(plugin: str, name: str) -> str:
    """Join the files of a task's package that fit a pattern; none if it is one module."""
    folders = map(Path, getattr(import_module(plugin), "__path__", ()))
    paths = sorted(path for folder in folders for path in folder.glob(name))
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def grid_script(plugin: str) -> str:
    """Return the grid's JavaScript, with the editor of the task in this plug-in."""
    editor = _task_file(plugin, "*.js") or "const Editor = PlainEditor;"
    return f"{_joined(GRID)}\n{editor}"


@cache
def _grid(plugin: str) -> ComponentRenderer:
    css = (FOLDER / "grid.css").read_text(encoding="utf-8") + _task_file(plugin, "editor.css")
    name = f"dlprio_grid_{key_of(plugin)}"
    return st.components.v2.component(name, css=css, js=grid_script(plugin), isolate_styles=False)


@cache
def _courier() -> ComponentRenderer:
    return st.components.v2.component("dlprio_courier", js=_joined(COURIER), isolate_styles=False)


def mount(server: Server, batch: Batch, revisit: bool = False) -> None:
    """Mount the grid, which fetches its batch, stores verdicts, and reruns the page when done."""
    data = {"token": server.token, "batch": batch.uid, "owner": batch.annotator, "revisit": revisit}
    grid = _grid(server.session.dataset.task.plugin)
    grid(data=data, key=f"grid-{batch.uid}", on_finished_change=lambda: None)


def mount_view(server: Server, view: View, visit: str, on_open: Callable[..., None]) -> None:
    """Mount the grid over a view. `on_open` gets the `split`, and the `id` or `ids`, to go to."""
    key, request = f"items-{visit}", {"view": view.model_dump(), "visit": visit}
    data = {"token": server.token, "batch": visit, "owner": server.annotator, "request": request}

    def opened() -> None:
        if item := st.session_state[key].get("opened"):
            on_open(**item)

    _grid(server.session.dataset.task.plugin)(data=data, key=key, on_opened_change=opened)


def mount_courier(visitor: Account, signed_in: bool) -> None:
    """Mount what delivers waiting answers, halves double clicks and shows who is signed in."""
    data = {"name": visitor.name, "role": visitor.role, "team": signed_in}
    with st.container(key="unseen-courier"):
        _courier()(data=data, key="courier-component")
