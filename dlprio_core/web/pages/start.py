"""The Start page: what an engineer can do next, the most pressing first."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

import streamlit as st

from dlprio_core import demo
from dlprio_core.core.errors import DlprioError
from dlprio_core.insights import checks, classes
from dlprio_core.insights.duplicates import groups_to_review
from dlprio_core.insights.labelling import labelling_outlook
from dlprio_core.insights.outlook import outlook
from dlprio_core.insights.wording import number
from dlprio_core.learning import readiness
from dlprio_core.review import class_notes
from dlprio_core.session import Session
from dlprio_core.web.server.state import Server, current
from dlprio_core.web.widgets import detaching_panel, job_panel, markup

NOTABLE_OVERLAP = 0.03


class Step(NamedTuple):
    title: str
    words: str
    page: str
    action: str


def _setup(session: Session) -> Iterator[Step]:
    if warnings := checks.warnings_for(session.signals):
        yield Step("Check how the data was read", warnings[0], "project", "See the preview")


def _drift(session: Session) -> Iterator[Step]:
    if (drift := session.drift()) and drift.differs:
        words = f"{drift.headline} {drift.because}"
        yield Step("Look at the data that differs", words, "overview", "See those items")


def _labelling(session: Session) -> Iterator[Step]:
    if queue := session.labelling_in_use():
        seen = labelling_outlook(queue)
        words = f"{number(seen.labelled, 'items')} labelled. {seen.headline} {seen.because}"
        if seen.advice in ("start", "continue"):
            yield Step("Label the items that teach most", words, queue.name, "Label a batch")
        else:
            yield Step("Labelling", words, "overview", "See the learning curve")


def _retraining(session: Session) -> Iterator[Step]:
    signals, store = session.signals, session.store
    if store.rows("SELECT 1 FROM verdicts LIMIT 1") and not readiness.obstacle(signals, store):
        words = "Fine-tune a model on every label so far, and see what it gains."
        yield Step("Train on the verdicts", words, "retrain", "Go to Retrain")


def _queues(session: Session) -> Iterator[Step]:
    for queue in session.queues():
        seen = outlook(queue)
        status = seen.status
        aim = "Find where the model is wrong" if queue.kind.judges_model else "Find wrong labels"
        words = "The likeliest come first, and each answer improves the order."
        if status.reviewed or not status.waiting:
            found = f"{number(status.found, queue.name)} in {number(status.reviewed, 'reviews')}"
            if not (seen.yields.empty and status.waiting):
                words = f"{seen.headline} {seen.because}"
            words = f"{found}. {words}"
        if status.disputed:
            words_on_disputes = f"Annotators disagree on {number(status.disputed, 'items')}."
            yield Step("Settle the disputes", words_on_disputes, "team", "Go to Team")
        if status.waiting and seen.advice not in ("stop", "clean"):
            yield Step(f"{aim} in {queue.split}", words, queue.name, queue.kind.action)
        else:
            yield Step(
                f"{queue.kind.title} in {queue.split}", words, "overview", "See the estimates"
            )


def _classes(session: Session) -> Iterator[Step]:
    if names := list(class_notes.proposals(session.dataset, session.store)["name"].unique()):
        words = f"Annotators propose: {', '.join(names[:10])}."
        yield Step("Decide on new classes", words, "classes", "See the proposals")
    for a, b, share, _ in classes.overlap(session.signals, session.store).head(1).to_numpy():
        if share >= NOTABLE_OVERLAP:
            words = f"{share:.0%} of the items of {a} and {b} pass for the other class."
            yield Step("Look at the classes that overlap", words, "classes", "See the classes")


def _duplicates(session: Session) -> Iterator[Step]:
    table = groups_to_review(session.signals, session.store)
    if count := table["group"][table["conflict_open"] | table["leak_open"]].nunique():
        words = f"Open: {number(count, 'groups')} whose labels conflict, or in both splits."
        yield Step("Settle the near-copies", words, "duplicates", "See the duplicates")


def _always(session: Session) -> Iterator[Step]:
    words = "Search, filter and sort them, and correct any on the spot."
    yield Step("Look through the items", words, "items", "Browse the items")
    if session.store.rows("SELECT 1 FROM verdicts LIMIT 1") or session.dataset.class_edits:
        words = "The corrected labels, as a table or in the format that came in."
        yield Step("Take the results with you", words, "export", "Export them")


SOURCES: list[Callable[[Session], Iterator[Step]]] = [
    _setup,
    _drift,
    _labelling,
    _queues,
    _classes,
    _duplicates,
    _retraining,
    _always,
]


def _steps(server: Server) -> list[Step]:
    steps: list[Step] = []
    for source in SOURCES:
        with suppress(DlprioError):  # it does not apply, or waits for a scan
            steps.extend(source(server.session))
    return steps


def draw() -> None:
    server = current()
    if not server.has_data():
        st.switch_page("pages/project.py")
    markup.heading("What to do next", "The demo" if server.is_demo else server.folder.name)
    if server.is_demo:
        markup.notice(demo.planted(server.folder))
    if detaching_panel.draw(server):
        return
    if server.work.busy or server.needs_scan():
        job_panel.await_scan(server, "Scan first: dlprio looks at each item once, to rank them.")
    for index, step in enumerate(_steps(server)):
        with st.container(border=True), markup.row():
            with st.container(gap=None):
                markup.title(step.title)
                markup.muted(step.words)
            kind: Literal["primary", "secondary"] = "secondary" if index else "primary"
            if st.button(step.action, f"step-{step.title}", type=kind, width=190):
                st.switch_page(f"pages/{step.page}.py")
