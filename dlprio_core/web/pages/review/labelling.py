"""Between batches of labels: the learning curve, and accepting the suggestions that are left."""

import streamlit as st

from dlprio_core.insights.labelling import labelling_outlook
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.labelling import accepted, accepting
from dlprio_core.review.labelling.queue import LabellingQueue
from dlprio_core.review.storage.store import Batch
from dlprio_core.web.pages.review import summary
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, charts, frame, markup


def after_batch(server: Server, queue: LabellingQueue, batch: Batch | None) -> None:
    if not server.visitor.is_engineer:
        summary.for_annotator(server, queue, batch)
        return
    summary.way_on(server, queue, batch, labelling_outlook(queue).status)
    progress(server, queue)


def progress(server: Server, queue: LabellingQueue) -> None:
    seen = labelling_outlook(queue)
    markup.figures(seen.figures)
    markup.lead(
        seen.headline, seen.because, "success" if seen.advice in ("stop", "done") else "info"
    )
    if seen.curve.empty and not seen.model_labelled:
        return
    curve, rest = st.columns([3, 2], border=True)
    with curve:
        markup.title("Learning curve", "On audit items, which are never learnt.")
        charts.show(charts.learning_curve(seen.curve), 280, "learning-curve")
    with rest, frame.showing_errors():
        _accepting(server, queue, seen.model_labelled)


def _accepting(server: Server, queue: LabellingQueue, so_far: int) -> None:
    markup.title("Let the model label the rest")
    percent = st.number_input(
        "Share that must be right, %", 50.0, 99.9, 95.0, 1.0, "%g", key="precision"
    )
    offer, name = accepting.offer(queue, percent / 100), server.annotator
    markup.muted(f"{offer.words} Exports mark accepted ones as model-labelled.")
    with markup.row():
        if offer.count:
            # A number that was typed just before the click arrives with the click.
            accept = buttons.once(
                lambda: accepting.accept(queue, st.session_state.precision / 100, name)
            )
            title = f"Accept {offer.count:,}" + (" instead" if so_far else "")
            st.button(title, type="primary", on_click=accept)
        if so_far:
            withdraw = buttons.once(accepted.withdraw, queue.store, name)
            st.button(f"Withdraw the {so_far:,}", on_click=withdraw)
        about = "Only items drawn at random"
        if len(queue.audit_order()) and st.button("Audit a batch", help=about):
            batches = RankedBatches(queue)
            batches.open_batch(name, batches.held_batch(name), share=1)
            st.switch_page(f"pages/{queue.name}.py")
    st.page_link("pages/retrain.py", label="Train a model on the labels")
