"""The ways from any page to some items: on the Items page, or in a queue."""

from collections.abc import Mapping
from urllib.parse import urlencode

import streamlit as st

from dlprio_core.browsing.view import View
from dlprio_core.core.arrays import IntArray
from dlprio_core.core.files import array_key, key_of
from dlprio_core.review import selections
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.web.server.state import Server

LONGEST_TITLE = 200


def address_of(split: str, item_id: str) -> str:
    """Return the address that shows an item, followed by those most like it."""
    return f"items?{urlencode({'split': split, 'like': item_id})}"


def go_to(view: View) -> None:
    st.switch_page("pages/items.py", query_params=view.query())


def open_set(server: Server, title: str, rows: Mapping[str, IntArray], sort: str = "") -> None:
    """Store these rows of each split as a set, and open it whole."""
    stored = selections.keep(server.session.store, server.session.dataset, rows)
    split = next(iter(rows), "")
    go_to(View(split=split, selection=stored, title=title[:LONGEST_TITLE], sort=sort))


def open_button(server: Server, title: str, rows: Mapping[str, IntArray], sort: str = "") -> None:
    count = sum(map(len, rows.values()))
    key = key_of("open", title, [(name, array_key(each)) for name, each in rows.items()])
    if count and st.button(f"Open {count:,}", key, help="See them all on the Items page"):
        open_set(server, title, rows, sort)


def open_in_queue(server: Server, queue: ReviewQueue, title: str, rows: IntArray) -> None:
    """Keep the visitor's batches to these rows, and go to the queue's page."""
    server.scopes.select(queue, server.visitor, title, rows)
    st.switch_page(f"pages/{queue.name}.py")
