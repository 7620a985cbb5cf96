"""Storing a view's items under a name, and having a queue serve them."""

import streamlit as st

from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.browsing.view import View
from dlprio_core.core.arrays import IntArray
from dlprio_core.core.files import key_of
from dlprio_core.review import selections
from dlprio_core.web.pages.items import filters
from dlprio_core.web.server.scopes import ANNOTATORS
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, item_links, markup

FIRST_FEW = 200
"""A search by meaning or likeness leaves nothing out, so only its best matches are meant."""


def draw(server: Server, catalogue: Catalogue, view: View, rows: IntArray) -> None:
    session, store = server.session, server.session.store
    if not len(rows):
        markup.muted("No item matches.")
        return
    named = {one.name: one for one in selections.named(store)}
    if view.title in named and named[view.title].key == view.selection:
        st.button("Forget this name", on_click=buttons.once(selections.forget, store, view.title))
    suggestion = ", ".join(filter(None, [view.search.strip(), *filters.words(catalogue, view)]))
    only_orders = view.like or (view.by == "meaning" and view.search.strip())
    usual = min(len(rows), FIRST_FEW) if only_orders else len(rows)
    with st.form(f"send-{key_of(view.model_dump(), len(rows))}", border=False, width=380):
        name = st.text_input("Name of the selection", suggestion[: selections.LONGEST_NAME])
        count = st.number_input(
            f"How many of this view's {len(rows):,}, from the top", 1, len(rows), usual
        )
        for_team = server.visitors.have_accounts() and st.checkbox("For the annotators, not for me")
        markup.muted(
            "A queue serves those that nobody has answered. To send only the ticked tiles, "
            "first press “Show only these”."
        )
        with markup.row():
            chosen = [
                kind
                for kind in catalogue.queues
                if st.form_submit_button(kind.action, type="primary")
            ]
            if not (st.form_submit_button("Only store it") or chosen):
                return
    stored = selections.save(store, catalogue.dataset, name, view.split, rows[:count])
    if not chosen:
        markup.notice("Stored. It is under Filter.", "success")
        return
    queue = session.queue(chosen[0], view.split)
    if not (waiting := int(queue.waiting()[rows[:count]].sum())):
        markup.notice("Stored, but none of these items waits for an answer in that queue.")
    elif for_team:
        server.scopes.keep_to(queue, ANNOTATORS, stored.name, rows[:count])
        markup.notice(f"The annotators get these {waiting:,} from their next batch on.", "success")
    else:
        item_links.open_in_queue(server, queue, stored.name, rows[:count])
