"""Every class in a table, and one with its description and examples."""

from contextlib import suppress

import streamlit as st

from dlprio_core.browsing.view import View
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import key_of
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.insights import classes
from dlprio_core.insights.rates import Rates
from dlprio_core.ranking.registry import DEFAULT_METHOD, pending_signals
from dlprio_core.review import class_notes
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import gallery, item_links, markup

EXAMPLES = 4
COLUMNS = {
    "class": st.column_config.TextColumn("Class"),
    "train": st.column_config.NumberColumn("In train", format="localized"),
    "pool": st.column_config.NumberColumn("In the pool", format="localized"),
    "wrong": st.column_config.NumberColumn(
        "Likely wrong",
        format="%.1f%%",
        help="Of the labels that the source gives: those found wrong, and the others by their "
        "risk. Before review, a class that is merely hard to tell apart reads too high.",
    ),
    "description": st.column_config.TextColumn("Description"),
}


def _one(server: Server, name: str, description: str) -> None:
    signals, store = server.session.signals, server.session.store
    with st.form(key_of("describe", name, description), border=False):
        prompt = "What belongs here, and what does not. Annotators see it as they choose."
        text = st.text_area("Description", description, 68, placeholder=prompt)
        with markup.row():
            is_saved = st.form_submit_button("Save the description")
            is_opened = st.form_submit_button("Open its items")
    split, rows = classes.examples(signals, store, name, EXAMPLES)
    if is_saved or is_opened:
        class_notes.describe(signals.dataset, store, name, text, server.annotator)
        if is_opened:
            item_links.go_to(View(split=split, label=(name,)))
        st.toast("The description is saved.")
        st.rerun()
    gallery.draw_rows(server, split, rows.tolist())


def draw(server: Server) -> None:
    session = server.session
    signals, store = session.signals, session.store
    table, texts = classes.sizes(signals, store), class_notes.descriptions(signals.dataset, store)
    table = table.loc[:, table.any()]  # a split with no labels says nothing here
    with suppress(DlprioError):  # there are no labels, or no scan yet
        queue = session.queue(FAULTS, classes.class_split(signals), DEFAULT_METHOD)
        pending = pending_signals(signals, queue.split, queue.ranker)
        if set(queue.ranker.requires).isdisjoint(pending):
            table = table.assign(wrong=100 * classes.wrong_shares(Rates.of(queue)))
            table = table.sort_values("wrong", ascending=False, kind="stable")
    if texts:
        table = table.assign(description=table["class"].map(texts).fillna(""))
    markup.title(f"All {len(table):,} classes")
    st.dataframe(table, column_config=COLUMNS, hide_index=True, placeholder="-")
    if name := st.selectbox("Describe a class", signals.dataset.classes, None, key="class-shown"):
        _one(server, name, texts.get(name, ""))
