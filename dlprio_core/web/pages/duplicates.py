"""The Duplicates page: groups of near-copies, and a verdict on each in one click."""

from functools import partial

import pandas as pd
import streamlit as st

from dlprio_core.core.answers import Special
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import key_of
from dlprio_core.exchange import results
from dlprio_core.insights.duplicates import COLUMNS, dismiss, groups_to_review, rule
from dlprio_core.signals.copies import COPIES
from dlprio_core.web.pages.team import rulings
from dlprio_core.web.server.state import Server, current
from dlprio_core.web.widgets import buttons, gallery, item_links, job_panel, markup

KINDS = {"conflict": "Conflicting labels", "leak": "Leaks from train into the pool"}
VIEWS = KINDS | {"rulings": "Rulings"}
MOST_SHOWN, MOST_CHOICES = 12, 4


def _groups(server: Server) -> pd.DataFrame | None:
    """Return the groups of near-copies. If there are none to show yet, draw why."""
    server.check_has_data()
    try:
        signals = server.session.signals
        if all(signals.obstacle(COPIES, name) for name in signals.dataset.split_names):
            markup.notice("Finding near-duplicates takes inputs or embeddings, not outputs alone.")
            return None
        return groups_to_review(signals, server.session.store)
    except DlprioError:
        if not server.needs_scan():
            raise
    job_panel.await_scan(server, "A scan finds the near-duplicates.")
    return None


def draw() -> None:
    server = current()
    markup.heading("Duplicates", "Near-copies whose labels conflict, or that lie in both splits.")
    if (table := _groups(server)) is None:
        return
    counts = {kind: table["group"][table[f"{kind}_open"].astype(bool)].nunique() for kind in KINDS}
    if "duplicates-view" not in st.session_state:
        first = "leak" if counts["leak"] and not counts["conflict"] else "conflict"
        st.session_state["duplicates-view"] = first
    with markup.row():
        view = markup.switch("Kind", list(VIEWS), format_func=VIEWS.get, key="duplicates-view")
        markup.muted(f"Open conflicts: {counts['conflict']:,}. Open leaks: {counts['leak']:,}.")
        settled = st.toggle("Show settled groups", disabled=view not in KINDS)
        rulings.undo_button(server, "Duplicates")
        csv = results.csv_bytes(table[COLUMNS])
        st.download_button("CSV", csv, "duplicates.csv", "text/csv")
    if view in KINDS:
        _list(server, table[table[view] & (table[f"{view}_open"] | settled)], view)
    else:
        rulings.draw(server, "Duplicates")


def _list(server: Server, table: pd.DataFrame, kind: str) -> None:
    if table.empty:
        markup.notice("No group of this kind is open.", "success")
        return
    leaked = table[table["leak_open"] & (table["split"] == "pool") & ~table["reviewed"]]
    if kind == "leak" and leaked["group"].nunique() > 1:
        buttons.confirmed(
            f"Drop all {len(leaked):,} unreviewed copies from pool",
            f"{len(leaked):,} pool items will be ruled unusable, those that this page has not "
            "shown too, and so leave the corrected exports. Undo brings them back.",
            "Yes, drop them",
            partial(_rule, server, leaked, Special.UNUSABLE),
        )
    groups = [group for _, group in table.groupby("group")]
    gallery.panels(groups, "duplicates", lambda group: _group(server, group, kind))


def _group(server: Server, group: pd.DataFrame, kind: str) -> None:
    figures = ""
    for split, members in group.groupby("split", sort=False):
        shown = members.head(MOST_SHOWN)
        lines = [
            {split: item.id, "label": "dropped" if item.dropped else item.label or "none"}
            for item in shown.itertuples()
        ]
        figures += gallery.cards(server, split, shown["row"].tolist(), lines)
    gallery.draw(server, figures)
    if (hidden := (group.groupby("split").size() - MOST_SHOWN).clip(lower=0).sum()) > 0:
        markup.muted(f"And {hidden:,} more, which an answer covers too.")
    choices: list[tuple[str, pd.DataFrame, str | Special]] = []
    if kind == "leak":
        for split in ("pool", "train"):
            choices.append((f"Drop from {split}", group[group["split"] == split], Special.UNUSABLE))
    else:
        judged = group[group["label"].notna() & ~group["dropped"]]
        for name in judged["label"].value_counts().index[:MOST_CHOICES]:
            choices.append((f"All are {_inert(name)}", judged, name))
        choices.append(("Several fit", judged, Special.AMBIGUOUS))
    # Keyed by the members: a group's number passes to the next once the group has gone.
    key = key_of(kind, group[["split", "id"]].to_numpy().tolist())
    with st.container(horizontal=True):
        for title, members, answer in choices:
            act = buttons.once(_rule, server, members, answer)
            st.button(title, key_of(key, title, repr(answer)), on_click=act, disabled=members.empty)
        rows = {
            str(split): part.to_numpy(int)
            for split, part in group.groupby("split", sort=False)["row"]
        }
        st.button("Not copies", key, on_click=buttons.once(_dismiss, server, group))
        item_links.open_button(server, "A group of near-copies", rows)


def _dismiss(server: Server, group: pd.DataFrame) -> None:
    dismiss(server.session.signals, server.session.store, group, server.annotator)


def _rule(server: Server, members: pd.DataFrame, answer: str | Special) -> None:
    rule(server.session.signals, server.session.store, members, answer, server.annotator)


def _inert(name: str) -> str:
    """Make a name into code, which alone stays as it is in the Markdown of a button's title."""
    text = " ".join(name.replace("`", "'").split())
    return f"`{text}`"
