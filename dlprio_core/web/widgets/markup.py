"""Pieces of a page that may hold users' text.

They are escaped HTML, because Streamlit's Markdown turns even escaped text into links and emoji.
"""

import base64
import time
from collections.abc import Sequence
from html import escape
from typing import Any, Literal

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from dlprio_core.web.widgets.controls import for_page

Tone = Literal["info", "success", "warning", "error"]
MOST_CHIPS = 60
_LEAD = {"error": "<b>Problem:</b> ", "warning": "<b>Check this:</b> "}


def row(**options: Any) -> DeltaGenerator:
    """Return a container that sets its contents side by side."""
    return st.container(horizontal=True, vertical_alignment="center", **options)


def switch(label: str, choices: Sequence[str], **options: Any) -> str:
    """Draw a row of choices, of which one is always chosen, and return that."""
    options |= {"required": True, "label_visibility": "collapsed"}
    return str(st.segmented_control(label, choices, **options) or choices[0])


def _muted(text: str) -> str:
    return f'<span class="dl-muted">{escape(text)}</span>'


def muted(text: str) -> None:
    st.html(_muted(for_page(text)))


def text(words: str) -> None:
    st.html(f'<div class="dl-text">{escape(words)}</div>')


def heading(title: str, subtitle: str = "") -> None:
    st.html(f'<div class="dl-heading"><h1>{escape(title)}</h1>{_muted(subtitle)}</div>')


def heading_row(title: str, subtitle: str = "") -> DeltaGenerator:
    """Start a row with the page's heading, and return it for what stands beside that."""
    container = row()
    with container:
        heading(title, subtitle)
    return container


def notice(text: str, tone: Tone = "info") -> None:
    role = "alert" if tone in _LEAD else "status"
    body = _LEAD.get(tone, "") + escape(for_page(text))
    st.html(f'<div class="dl-notice {tone}" role="{role}">{body}</div>')


def figure(name: str, value: str, detail: str = "") -> None:
    parts = f'<span class="name">{escape(name)}</span><b>{escape(value)}</b>{_muted(detail)}'
    st.html(f'<div class="dl-figure">{parts}</div>')


def bar(text: str, share: float | None) -> None:
    """Draw a progress bar, which slides if the share is not known."""
    state = 'class="dl-bar unknown"'
    if share is not None:
        state = f'class="dl-bar" aria-valuenow="{share * 100:.0f}"'
    fill = f'<i style="width:{0.25 if share is None else share:.1%}"></i>'
    st.html(
        f'<span class="dl-text">{escape(text)}</span><div role="progressbar" {state}>{fill}</div>'
    )


def chips(texts: Sequence[str]) -> None:
    each = "".join(f"<span>{escape(text)}</span>" for text in texts)
    st.html(f'<div class="dl-chips">{each}</div>', width="content")


def numbered_chips(names: Sequence[str]) -> None:
    shown, hidden = names[:MOST_CHIPS], len(names) - MOST_CHIPS
    chips = [f"<span>{_muted(str(i))} {escape(name)}</span>" for i, name in enumerate(shown)]
    more = f"<span>and {hidden:,} more</span>" if hidden > 0 else ""
    st.html(f'<div class="dl-chips">{"".join(chips)}{more}</div>')


def score_table(
    columns: Sequence[tuple[str, str]], rows: Sequence[Sequence[str]], shares: Sequence[float]
) -> None:
    """Draw each row's name over a bar of its share. `columns` are titles with their meanings."""
    head = "".join(f'<th title="{escape(about)}">{escape(name)}</th>' for name, about in columns)
    body = "".join(
        f'<tr><th scope="row">{escape(name)}<div class="dl-bar"><i style="width:{share:.1%}"></i>'
        f"</div></th>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
        for (name, *cells), share in zip(rows, shares, strict=True)
    )
    st.html(f'<table class="dl-scores"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>')


def picture(caption: str, png: bytes) -> None:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    st.html(f'<img class="dl-picture" src="{source}" alt="">{_muted(caption)}')


def figures(each: Sequence[tuple[str, str, str]]) -> None:
    for column, parts in zip(st.columns(len(each), border=True), each, strict=True):
        with column:
            figure(*parts)


def lead(headline: str, text: str, tone: Tone = "info") -> None:
    """Draw a notice that starts with its gist."""
    body = f"<b>{escape(headline)}</b> {escape(text)}"
    st.html(f'<div class="dl-notice {tone}" role="status">{body}</div>')


def title(text: str, subtitle: str = "") -> None:
    st.html(f'<div class="dl-heading"><h3>{escape(text)}</h3>{_muted(subtitle)}</div>')


def title_row(text: str, subtitle: str = "") -> DeltaGenerator:
    """Start a row with a title, and return it for what stands beside that."""
    container = row()
    with container:
        title(text, subtitle)
    return container


def day_and_time(seconds: float) -> str:
    return time.strftime("%d %b %H:%M", time.localtime(seconds))
