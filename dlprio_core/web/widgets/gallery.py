"""A few items as cards, whatever their modality. Users' text is escaped here."""

import base64
from collections.abc import Callable, Sequence
from html import escape
from typing import Any, TypeVar

import streamlit as st

from dlprio_core.core.settings import SPLITS
from dlprio_core.data.modalities.audio import Clips
from dlprio_core.data.modalities.contents import Packed
from dlprio_core.review.displays import SHOWN_CHARACTERS, displays
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import item_links

Lines = dict[str, str]
Framed = TypeVar("Framed")
PANELS_PER_PAGE = 10


def _overlay(display: dict[str, Any]) -> str:
    """Draw an overlay's points and boxes on an image that is fitted into a square."""
    (width, height), side = display["size"], max(*display["size"], 1)

    def place(x: float, y: float) -> str:
        left, top = x + (side - width) / 2, y + (side - height) / 2
        return f"left:{left / side:.1%};top:{top / side:.1%}"

    marks = [f'<i style="{place(x, y)}"></i>' for x, y in display.get("points", ())]
    for x1, y1, x2, y2 in display.get("boxes", ()):
        size = f"width:{(x2 - x1) / side:.1%};height:{(y2 - y1) / side:.1%}"
        marks.append(f'<u style="{place(x1, y1)};{size}"></u>')
    return "".join(marks)


def _figure(title: str, shown: str, lines: Lines) -> str:
    """Return a card's HTML. `title` and `shown` are HTML already."""
    caption = "".join(
        f'<div><span class="dl-muted">{escape(key)}</span> {escape(text)}</div>'
        for key, text in lines.items()
    )
    marked = "differs" if any(key.startswith(("✗", "⚠")) for key in lines) else ""
    body = f"{shown}<figcaption>{caption}</figcaption>"
    return f'<figure title="{title}" class="{marked}">{body}</figure>'


def cards(server: Server, split: str, rows: Sequence[int], lines: Sequence[Lines]) -> str:
    """Return these rows' cards as HTML. A line whose name starts with ✗ or ⚠ marks its card."""
    signals, figures = server.session.signals, []
    data, opens = signals.dataset.split(split), split in SPLITS and server.visitor.is_engineer
    for display, facts in zip(displays(signals.dataset, split, rows), lines, strict=True):
        name, url = escape(display["id"]), f"api/{server.token}/inputs/{split}/{display['hash']}"
        shown = f'<img src="{url}/tile" alt="{name}">' if data.inputs else ""
        if "text" in display:
            shown = f'<p dir="auto">{escape(display["text"])}</p>'
        elif "points" in display or ("boxes" in display and shown):
            shown = f'<div class="dl-marked">{shown}{_overlay(display)}</div>'
        shown = shown or f'<div class="dl-bare">{name}</div>'
        if opens:
            address = escape(item_links.address_of(split, display["id"]))
            shown = f'<a href="{address}" target="_blank">{shown}</a>'
        if data.modality == "audio":
            shown += f'<audio controls preload="none" src="{url}/full"></audio>'
        captions = {key: signals.dataset.task.caption(text) for key, text in facts.items()}
        figures.append(_figure(name, shown, captions))
    return "".join(figures)


def loose(modality: str, content: bytes, lines: Lines) -> str:
    """Return a card for an input that is in no split, from its PNG, WAV or UTF-8."""
    data = base64.b64encode(content).decode()
    if modality == "text":
        shown = f'<p dir="auto">{escape(content.decode(errors="replace")[:SHOWN_CHARACTERS])}</p>'
    elif modality == "audio":
        wave = base64.b64encode(Clips(Packed.of([content])).render(0, "tile")[0]).decode()
        shown = f'<img src="data:image/png;base64,{wave}" alt="">'
        shown += f'<audio controls src="data:audio/wav;base64,{data}"></audio>'
    else:
        shown = f'<img src="data:image/png;base64,{data}" alt="">'
    return _figure("", shown, lines)


def panels(things: Sequence[Framed], key: str, draw_one: Callable[[Framed], None]) -> None:
    """Draw the first of these, each in a frame and two to a row, and a button for more."""
    shown = st.session_state.get(f"{key}-shown", PANELS_PER_PAGE)
    for index, thing in enumerate(things[:shown]):
        if index % 2 == 0:
            columns = st.columns(2)
        with columns[index % 2].container(border=True, height="stretch"):
            draw_one(thing)
    if len(things) > shown and st.button(f"Show more of the {len(things):,}"):
        st.session_state[f"{key}-shown"] = shown + PANELS_PER_PAGE
        st.rerun()


def draw(server: Server, figures: str, layout: str = "") -> None:
    st.html(f'<div class="dl-gallery {server.session.dataset.modality} {layout}">{figures}</div>')


def draw_rows(server: Server, split: str, rows: Sequence[int], lines: Sequence[Lines] = ()) -> None:
    """Draw these rows' cards, with captions if `lines` has them."""
    draw(server, cards(server, split, rows, lines or [{}] * len(rows)))
