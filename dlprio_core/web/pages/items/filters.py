"""The controls that narrow and order a view, and the line that says how they stand."""

from collections.abc import Iterable
from typing import Any

import streamlit as st

from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.browsing.finding import values_of
from dlprio_core.browsing.view import NO_LABEL, View
from dlprio_core.review import selections
from dlprio_core.review.statuses import STATUSES
from dlprio_core.signals.quality import CHECKS, QUALITY
from dlprio_core.web.pages.items import address
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import job_panel, markup

MOST_VALUES = 1000
TITLES = {
    "label": "Label",
    "given": "Given label",
    "predicted": "Prediction",
    "status": "Status",
    "annotator": "Answered by",
    "mark": "Flaw or monitor verdict",
    "value": "Value",
}
MEANINGS = {
    "labelled": "labelled, where it had no label",
    "ambiguous": "ambiguous: several fit",
    "wrong": "wrong, and not corrected",
    "model-labelled": "model-labelled: an accepted suggestion",
    "pending": "pending: needs more opinions",
}


def _any_of(view: View, field: str, choices: Iterable[str], **options: Any) -> None:
    chosen = list(dict.fromkeys(getattr(view, field)))
    options |= address.bound(view, field)
    every = list(dict.fromkeys([*choices, *chosen]))
    st.multiselect(TITLES[field], every, chosen, placeholder="Any", **options)


def _marks(server: Server, catalogue: Catalogue, view: View) -> None:
    if marks := catalogue.marks:
        counts = {name: f"{name} ({marked.sum():,})" for name, marked in marks.items()}
        _any_of(view, "mark", marks, format_func=lambda name: counts.get(name, name))
    if flags := catalogue.flags:
        found = [f"{marked.sum():,} {name}" for name, marked in flags.items() if marked.any()]
        markup.muted(f"Flaws found: {', '.join(found) or 'none'}.")
    elif not catalogue.signals.obstacle(QUALITY, view.split):
        label = f"Look for {CHECKS[catalogue.split.modality].about}"
        job_panel.offer(server, QUALITY, view.split, label)


def _metadata(catalogue: Catalogue, view: View) -> None:
    if not (columns := list(catalogue.split.metadata)):
        return
    left, right = st.columns(2)
    index = columns.index(view.column) if view.column in columns else None
    bound = address.bound(view, "column", value=())
    left.selectbox("Column", columns, index, placeholder="None", **bound)
    with right:
        common = values_of(catalogue, view.column).value_counts() if index is not None else {}
        values = sorted(list(common.keys())[:MOST_VALUES])
        _any_of(view, "value", values, disabled=index is None, accept_new_options=True)


def _stored(server: Server, view: View) -> None:
    if not (named := {one.name: one for one in selections.named(server.session.store)}):
        return

    def choose() -> None:
        if one := named.get(st.session_state[key]):
            address.show(View(split=one.split, selection=one.key, title=one.name))

    key = f"stored-{view.selection}"
    st.selectbox("Stored selection", list(named), None, key=key, on_change=choose)


def draw(server: Server, catalogue: Catalogue, view: View) -> None:
    with st.container(width=520):
        left, right = st.columns(2)
        with left:
            if classes := catalogue.dataset.classes:
                _any_of(view, "label", [*classes, NO_LABEL], help="With the verdicts applied.")
                _any_of(view, "given", [*classes, NO_LABEL], help="As the source has it.")
                _any_of(view, "predicted", classes)
        with right:
            _any_of(view, "status", STATUSES, format_func=lambda name: MEANINGS.get(name, name))
            _any_of(view, "annotator", sorted(set(catalogue.verdicts.current["annotator"])))
            st.text_input(
                "Id", view.id, placeholder="Whole, or a part", **address.bound(view, "id")
            )
        _metadata(catalogue, view)
        _marks(server, catalogue, view)
        _stored(server, view)


def sorting(catalogue: Catalogue, view: View) -> None:
    usual = "Best match" if view.like or view.search.strip() else "The source's order"
    titles = {"": usual} | {name: score.title for name, score in catalogue.scores.items()}
    index = list(titles).index(view.sort) if view.sort in titles else 0
    bound = address.bound(view, "sort")
    st.selectbox("Highest first", list(titles), index, titles.__getitem__, width=300, **bound)
    st.toggle("The other way round", view.reverse, **address.bound(view, "reverse"))


def words(catalogue: Catalogue, view: View) -> list[str]:
    """Describe each thing that narrows or orders the view, but for the search."""
    parts = [view.title or "A selection"] if view.selection else []
    for field, title in (TITLES | {"value": view.column}).items():
        if chosen := getattr(view, field):
            parts.append(f"{title}: {' or '.join(chosen)}")
    if view.id:
        parts.append(f"Id: {view.id}")
    if view.like:
        parts.append(f"{view.like}, then those most like it")
    if view.sort:
        title = catalogue.scores[view.sort].title if view.sort in catalogue.scores else view.sort
        parts.append(f"{title}, the {'lowest' if view.reverse else 'highest'} first")
    return parts


def summary(catalogue: Catalogue, view: View) -> None:
    if parts := words(catalogue, view):
        for other in catalogue.dataset.splits if view.selection else ():
            count = selections.members(catalogue.session.store, other, view.selection).sum()
            if count and other.name != view.split:
                parts.append(f"{count:,} more under {other.name.capitalize()}")
        with markup.row():
            markup.chips(parts)
            st.button("Show all", on_click=address.show, args=(View(split=view.split),))
