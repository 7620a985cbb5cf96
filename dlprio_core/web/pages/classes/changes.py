"""Adding, renaming and merging classes, undoing that, and deciding on annotators' proposals."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import streamlit as st

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import key_of
from dlprio_core.data.classes import spelling
from dlprio_core.insights.wording import number
from dlprio_core.review import class_editing, class_notes
from dlprio_core.review.changes import class_log
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, frame, item_links, markup


def _add(server: Server, name: str) -> None:
    class_editing.add(server.session.settled(), server.session.store, name, server.annotator)
    server.follow_classes()


def _undo(server: Server, uid: str) -> None:
    class_editing.undo(server.session.settled(), server.session.store, server.annotator, uid)
    server.follow_classes()


def merge_form(server: Server, key: str, names: Sequence[str] = ()) -> None:
    """Draw the form that merges these classes, or those that are chosen in it."""
    session = server.session
    with st.form(f"merge-{key}", border=False, width=380):
        into = st.text_input("The name from now on", next(iter(names), ""))
        chosen = st.multiselect(
            "Classes that get it", session.dataset.classes, names, select_all=False
        )
        markup.muted(
            "Choose one to rename it. Labels, verdicts and the model's outputs follow, and you "
            "can undo it."
        )
        if not st.form_submit_button("Merge them" if names else "Apply", type="primary"):
            return
    if not chosen:
        raise DlprioError("Choose at least one class.")
    if into.strip() in session.dataset.classes and into.strip() not in chosen:
        raise DlprioError(f'"{into.strip()}" is a class already. To merge with it, choose it too.')
    class_editing.merge(session.settled(), session.store, chosen, into, server.annotator)
    server.follow_classes()
    st.rerun()


def menus(server: Server) -> None:
    # A new key closes a menu, and empties it, once its change has been made.
    key = key_of(server.session.dataset.classes)
    with st.popover("Add a class", icon=":material/add:", key=f"add-{key}"), frame.showing_errors():
        with st.form(f"adding-{key}", border=False, width=320):
            name = st.text_input("Name of the new class")
            is_added = st.form_submit_button("Add", type="primary")
        if is_added:
            _add(server, name)
            st.rerun()
    menu = st.popover("Merge or rename", icon=":material/merge:", key=f"merging-{key}")
    with menu, frame.showing_errors():
        merge_form(server, key)
    if history := class_log.history(server.session.store):
        with st.popover("History", icon=":material/history:"):
            for entry in reversed(history):
                when = markup.day_and_time(entry.at)
                undone = ", undone" if entry.undone_at else ""
                markup.text(f"{entry.words} ({entry.by}, {when}{undone})")


def latest(server: Server) -> None:
    if standing := class_log.standing(server.session.store):
        with markup.row():
            markup.notice(f"The latest change that stands: {standing[-1].words}.")
            consequence = f"This takes back: {standing[-1].words}."
            if count := class_log.at_stake(server.session.store, standing[-1]):
                consequence += f" {number(count, 'verdicts')} on that class will no longer count."
            undo = partial(_undo, server, standing[-1].uid)
            buttons.confirmed(
                "Undo", consequence, "Yes, undo it", undo, key=f"undo-{standing[-1].uid}"
            )


def proposals(server: Server) -> None:
    """List the classes that annotators miss, each with the items on which they said so."""
    dataset, store = server.session.dataset, server.session.store
    every = class_notes.proposals(dataset, store)
    for _, made in every.groupby(every["name"].map(spelling), sort=False):
        name = made["name"].iloc[0]
        rows = {
            str(split): dataset.split(str(split)).locate(part["item_id"], part["input_hash"])
            for split, part in made[made["split"].isin(dataset.split_names)].groupby("split")
        }
        who = ", ".join(made["annotator"].unique())
        origin = f"Proposed by {who}, on {number(len(made), 'items')}"
        with st.container(border=True), markup.title_row(str(name), origin):
            present = {split: np.unique(each[each >= 0]) for split, each in rows.items()}
            item_links.open_button(server, f"Proposed as {name}", present)
            about = "Add the class, and open these items so that you can move them to it"
            if st.button("Add it", key_of("accept", name), about, type="primary"):
                _add(server, name)
                item_links.open_set(server, f"Proposed as {name}", present)
            dismiss = buttons.once(class_notes.dismiss, store, list(made["uid"]), server.annotator)
            st.button("Dismiss", key_of("dismiss", name), on_click=dismiss)
