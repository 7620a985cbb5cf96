"""The Retrain page: train a round, see what it gained, and adopt, download or drop it."""

import io
import time
import zipfile
from functools import partial

import streamlit as st

from dlprio_core.insights.wording import number
from dlprio_core.learning import readiness, rounds
from dlprio_core.learning.rounds import Round
from dlprio_core.signals.encoders.choice import encoder_of
from dlprio_core.signals.training_set import training_obstacle
from dlprio_core.web.pages import review
from dlprio_core.web.server.state import Server, current
from dlprio_core.web.widgets import buttons, frame, gains, job_panel, markup

JOBS = ("train", "adopt", "drop")


def draw() -> None:
    server = current()
    markup.heading("Retrain", "Fine-tune a model on every label so far. Review goes on meanwhile.")
    if not review.scanned_or_guidance(server):
        return
    session = server.session
    is_working = server.work.busy or any(map(server.work.find, JOBS))
    with st.container(border=True), frame.showing_errors():
        if is_working:
            job_panel.watch(server.work)
        else:
            job_panel.outcome(server.work, *JOBS)
            _form(server)
    for one in reversed(rounds.stored(session.folder)):
        with st.container(border=True):
            _round(server, one, is_working)


def _form(server: Server) -> None:
    signals, store = server.session.signals, server.session.store
    if reason := readiness.obstacle(signals, store):
        markup.notice(reason)
        return
    start = "a copy of the project's model"
    if readiness.starts_afresh(signals):
        start = f"the embedder ({encoder_of(signals.dataset).title}) with a new last layer"
    counts = readiness.label_counts(signals, store).items()
    labels = " and ".join(
        f"{number(count, 'labels')} from {name}" for name, count in counts if count
    )
    markup.muted(
        f"It trains {start}, on {labels}. The pool's audit items are kept out, to measure it on. "
        "Nothing changes until you adopt the result."
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        usual = signals.settings.training.epochs or None
        st.number_input("Epochs", 1, 10_000, usual, key="epochs", placeholder="3 to 10", width=140)
        control = not training_obstacle(signals.dataset) and st.checkbox(
            "With a control",
            help="Also train on train as it was given, to see what the verdicts are worth.",
        )

        def train() -> None:
            epochs = st.session_state.epochs  # which may have been typed just before the click
            server.start("train", epochs=epochs, control=control, moment=time.time())

        st.button("Train a model", type="primary", on_click=buttons.once(train))


def _zipped(one: Round) -> bytes:
    one.folder.stat()  # raises if the round has been dropped, or the zip would be empty
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for file in sorted(one.folder.rglob("*")):
            archive.write(file, file.relative_to(one.folder))
    return buffer.getvalue()


def _figures(one: Round) -> None:
    if one.gain is None:
        return
    level = gains.level_form(one).format
    figures = [("Before", level(one.before), f"{one.measure} of {one.against}")]
    if one.control is not None:
        figures.append(("Control", level(one.control), "trained on train as it was given"))
    figures.append(("This round", level(one.after), f"on {one.held_out:,} {one.held_out_are}"))
    markup.figures([*figures, ("Gain", *gains.words(one))])


def _round(server: Server, one: Round, is_working: bool) -> None:
    is_adopted, key = one.is_adopted(server.session.settings), f"round-{one.number}"
    work = f"{number(one.trained, 'items')} for {number(one.epochs, 'epochs')}"
    facts = f"{one.made} · {one.base}, on {work}"
    with markup.title_row(f"Round {one.number}" + (", in use" if is_adopted else ""), facts):
        label, about = "Adopt", "Make it the project's model"
        if is_adopted:
            label, about = "Go back", "Use the model from before any round"
        adopt = buttons.once(server.start, "adopt", number=None if is_adopted else one.number)
        st.button(label, f"adopt-{key}-{is_adopted}", about, adopt, disabled=is_working)
        make = partial(_zipped, one)
        buttons.download("Download", make, f"{key}.zip", one.folder.stat, key=f"get-{key}")
        back = " The project goes back to the model from before any round." if is_adopted else ""
        buttons.confirmed(
            "Drop",
            f"Round {one.number} and its weights are deleted.{back} Every verdict stays.",
            "Yes, drop it",
            partial(server.start, "drop", number=one.number),
            key=f"drop-{key}",
            disabled=is_working,
        )
    _figures(one)
    markup.notice(
        " ".join([one.conclusion, *one.notes]), "success" if (one.gain_low or 0) > 0 else "info"
    )
    markup.muted(f"It is in {one.folder}, with a README on loading it without dlprio.")
