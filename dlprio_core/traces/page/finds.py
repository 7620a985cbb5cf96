"""What guided testing found, each beside its seed; and the way to review it."""

from difflib import SequenceMatcher

import streamlit as st

from dlprio_core.core.settings import FINDS
from dlprio_core.exchange.results import csv_bytes
from dlprio_core.ranking.contract import NO_ANSWER
from dlprio_core.review.displays import looks
from dlprio_core.signals.workspace import Workspace
from dlprio_core.traces.generated_tests import Finds, has_finds
from dlprio_core.web import grid
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import gallery, markup

MOST_SHOWN = 48
OUTCOMES = {
    "open": ("Not yet judged", "The model's answer changed, but so may the truth have"),
    "failure": ("Failures", "The prediction is wrong"),
    "label changed": ("Label changed", "The mutation made the new prediction right"),
    "no class": ("No class", "The mutant is unusable or ambiguous"),
}


def _changes(seed: str, mutant: str) -> str:
    before, after = seed.split(), mutant.split()
    return "; ".join(
        f"{' '.join(before[a:b]) or '…'} → {' '.join(after[c:d]) or '…'}"
        for kind, a, b, c, d in SequenceMatcher(None, before, after, False).get_opcodes()
        if kind != "equal"
    )


def draw(server: Server, _workspace: Workspace) -> None:
    session = server.session
    if not has_finds(session.workspace):
        markup.notice("Nothing has been found yet. Start guided testing under Coverage.")
        return
    finds = Finds(session.workspace, session.store)
    if batch := finds.held_batch(server.annotator):
        grid.mount(server, batch)
        return
    table = finds.table()
    if earlier := len(finds.split) - len(table):
        markup.muted(f"{earlier:,} finds of earlier models are left out. Their files stay.")
    if table.empty:
        return
    counts = table["outcome"].value_counts()
    markup.figures(
        [(name, f"{counts.get(key, 0):,}", about) for key, (name, about) in OUTCOMES.items()]
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        there = [key for key in OUTCOMES if key in counts]
        shown = st.selectbox(
            "Show", there, 0, lambda key: OUTCOMES[key][0], label_visibility="collapsed", width=180
        )
        markup.muted("For each seed and wrong class, the mutant nearest to the seed.")
        st.download_button("CSV", csv_bytes(table), "finds.csv", "text/csv")
        waiting = int((finds.ledger().answers[table.index] == NO_ANSWER).sum())
        if waiting and st.button(f"Review {waiting:,}", type="primary"):
            finds.open_batch(server.annotator)
            st.rerun()
    figures = ""
    for row in table.index[table["outcome"] == shown][:MOST_SHOWN].tolist():
        find, seed = table.loc[row], finds.seed(row)
        first = {"seed": find["seed_class"], "": find["seed"]}
        original = gallery.cards(server, seed[0], [seed[1]], [first]) if seed else "<div></div>"
        lines = {"model": find["predicted"], "by": find["mutations"]}
        if seed and session.workspace.modality == "text":
            before = looks(session.workspace, seed[0], [seed[1]])[0]["text"]
            lines["changed"] = _changes(before, looks(session.workspace, FINDS, [row])[0]["text"])
        figures += (
            f'<div class="dl-pair">{original}{gallery.cards(server, FINDS, [row], [lines])}</div>'
        )
    gallery.draw(server, figures, "pairs")
