"""One item's trace, against the references of a class."""

import numpy as np
import streamlit as st

from dlprio_core.core.errors import did_you_mean
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces.page import player
from dlprio_core.traces.reports import Walk
from dlprio_core.traces.signals.state_chain import TRACE_SCORES
from dlprio_core.traces.traced_model import traced_splits
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import charts, markup

OFFERED = 100


def draw(server: Server, signals: SignalStore) -> None:
    first, second, third, fourth = st.columns([1, 2, 2, 2])
    split = first.selectbox("Split", traced_splits(signals)[::-1])
    ids, classes = signals.dataset.split(split).ids, signals.dataset.classes
    rarity = signals.get(TRACE_SCORES, split).rarity
    order = np.argsort(-rarity, kind="stable")
    offered = order[np.unique(np.linspace(0, len(order) - 1, OFFERED).astype(int))].tolist()
    prompt = "Item, from the rarest trace to the commonest"
    row = second.selectbox(prompt, offered, format_func=lambda row: ids[row])
    if typed := third.text_input("Or an item's id").strip():
        if typed not in ids:
            hint = did_you_mean(typed, ids[:2000])
            markup.notice(f'The {split} split has no item "{typed}".{hint}')
            return
        row = ids.get_loc(typed)
    predicted = int(signals.get(OUTPUTS, split).scores[row].argmax())
    prompt, key = "Against references of", f"against-{split}-{row}"
    label = fourth.selectbox(prompt, range(len(classes)), predicted, classes.__getitem__, key=key)
    walk = Walk.of(signals, split, row, label)
    said = f"Predicted {classes[predicted]}"
    if (given := signals.dataset.labels(split).class_indices[row]) >= 0:
        said += f", labelled {classes[given]}"
    parting = "It never leaves their states."
    if walk.parting is not None:
        parting = f"They part at step {walk.parting + 1} of {len(walk.states)}."
    if not len(walk.references):
        parting = "The model gets no training item of this class right, so it has no references."
    with st.container(border=True):
        alike = "SBTSim {:.2f}, TBTSim {:.2f}.".format(*walk.similarity)
        commoner = int(100 * (rarity < rarity[row]).mean())
        markup.title(said, f"{parting} {alike} Rarer than {commoner}% of {split}.")
        charts.show(player.figure_of(signals, split, row, walk), 500, hover="closest")
