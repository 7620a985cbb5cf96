"""The tests that guided testing generated, each beside its seed; and the way to review them."""

from difflib import SequenceMatcher

import streamlit as st

from dlprio_core.core.settings import GENERATED
from dlprio_core.exchange.results import csv_bytes
from dlprio_core.review.displays import displays
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces.queues import GeneratedTests
from dlprio_core.web import grid
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import gallery, markup

MOST_SHOWN = 48
OUTCOMES = {
    "open": ("Not yet judged", "The model's answer changed, but so may the truth have"),
    "failure": ("Failures", "The prediction is wrong"),
    "label changed": ("Label changed", "The mutation made the new prediction right"),
    "no class": ("No class", "The test is unusable or ambiguous"),
}


def _changes(seed: str, test: str) -> str:
    before, after = seed.split(), test.split()
    return "; ".join(
        f"{' '.join(before[a:b]) or '…'} → {' '.join(after[c:d]) or '…'}"
        for kind, a, b, c, d in SequenceMatcher(None, before, after, False).get_opcodes()
        if kind != "equal"
    )


def draw(server: Server, _signals: SignalStore) -> None:
    session = server.session
    if (tests := GeneratedTests.of(session.signals, session.store)) is None:
        markup.notice("No test has been generated yet. Start guided testing under Coverage.")
        return
    if batch := tests.held_batch(server.annotator):
        grid.mount(server, batch)
        return
    table = tests.table()
    if earlier := len(tests.tests) - len(table):
        markup.muted(f"{earlier:,} tests of earlier models are left out. Their files stay.")
    if table.empty:
        return
    counts = table["outcome"].value_counts()
    markup.figures(
        [(name, f"{counts.get(key, 0):,}", about) for key, (name, about) in OUTCOMES.items()]
    )
    with markup.row():
        there = [key for key in OUTCOMES if key in counts]
        shown = st.selectbox(
            "Show", there, 0, lambda key: OUTCOMES[key][0], label_visibility="collapsed", width=180
        )
        markup.muted("For each seed and wrong class, the test nearest to the seed.")
        st.download_button("CSV", csv_bytes(table), "generated-tests.csv", "text/csv")
        waiting = int(tests.verdicts().answers.missing[table.index].sum())
        if waiting and st.button(f"Review {waiting:,}", type="primary"):
            tests.open_batch(server.annotator)
            st.rerun()
    figures = ""
    for row in table.index[table["outcome"] == shown][:MOST_SHOWN].tolist():
        test, seed = table.loc[row], tests.seed(row)
        first = {"seed": test["seed_class"], "": test["seed"]}
        original = gallery.cards(server, seed[0], [seed[1]], [first]) if seed else "<div></div>"
        lines = {"model": test["predicted"], "by": test["mutations"]}
        if seed and session.dataset.modality == "text":
            before = displays(session.dataset, seed[0], [seed[1]])[0]["text"]
            after = displays(session.dataset, GENERATED, [row])[0]["text"]
            lines["changed"] = _changes(before, after)
        card = gallery.cards(server, GENERATED, [row], [lines])
        figures += f'<div class="dl-pair">{original}{card}</div>'
    gallery.draw(server, figures, "pairs")
