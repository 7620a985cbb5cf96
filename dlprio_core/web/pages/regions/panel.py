"""What the views share: a set of items with its facts, its gallery, and the way to review it."""

import streamlit as st

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.insights.rates import Group, Rates
from dlprio_core.insights.wording import shares
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import gallery, item_links, markup

MOST_SHOWN = 60
ROUGH = (
    "A rate counts reviewed items as they are, and the others by the ranker's estimate of their "
    "risk. The interval allows for that being wrong, and narrows as audits fall in the set."
)


def rate_words(group: Group, kind: QueueKind) -> str:
    value, interval = shares(group.rate)
    rate = f"{value} are {kind.name}" + (f" ({interval})" if group.known < len(group.rows) else "")
    confirmed = f"{group.found:,} confirmed among {group.known:,} known."
    return f"{len(group.rows):,} items; {rate}. {confirmed}"


def facts(group: Group, kind: QueueKind) -> str:
    about = f"It is {group.about}. " if group.about else ""
    return f"{about}{rate_words(group, kind)} {group.confusion_sentence(kind)}"


def cards(server: Server, rates: Rates, rows: list[int]) -> None:
    gallery.draw_rows(server, rates.queue.split, rows, rates.captions(rows))


def open_button(server: Server, rates: Rates, title: str, rows: IntArray) -> None:
    item_links.open_button(server, title, {rates.queue.split: rows}, sort=rates.queue.name)


def scrolling(server: Server, rates: Rates, rows: IntArray, height: int) -> None:
    with st.container(height=height, border=False):
        cards(server, rates, rows[:MOST_SHOWN].tolist())
        if len(rows) > MOST_SHOWN:
            markup.muted(f"And {len(rows) - MOST_SHOWN:,} more, which Items shows.")


def review_button(server: Server, rates: Rates, title: str, rows: IntArray, key: str) -> None:
    waiting = int(rates.waiting[rows].sum())
    if waiting and st.button(f"Review {waiting:,}", f"review-{key}", type="primary"):
        queue = server.session.queue(rates.queue.kind, rates.queue.split)
        item_links.open_in_queue(server, queue, title, rows)


def draw(server: Server, rates: Rates, group: Group, height: int) -> None:
    with markup.title_row(group.title):
        open_button(server, rates, group.title, group.rows)
        review_button(server, rates, group.title, group.rows, "panel")
    markup.muted(facts(group, rates.queue.kind))
    scrolling(server, rates, rates.telling_first(group.rows), height)
