"""The strip above a queue: its title, the filter, the demo's buttons and the settings."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from dlprio_core import demo
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import key_of
from dlprio_core.core.queue_kinds import FAILURES, SEARCHES, QueueKind
from dlprio_core.insights.status import queue_status
from dlprio_core.insights.wording import number
from dlprio_core.ranking.registry import ranker_named, rankers_of, why_unavailable
from dlprio_core.review.queues.availability import searchable_splits
from dlprio_core.review.queues.badges import badges_of
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.storage.store import Batch
from dlprio_core.web.server.scopes import ANNOTATORS
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, frame, markup


def _origin(queue: ReviewQueue, batch: Batch) -> str:
    """Say which batch this is, and how its items were chosen."""
    served = [each.uid for each in queue.store.batches(queue.name, queue.split)]
    turn = served.index(batch.uid) + 1
    if queue.store.served(batch.uid)["audit"].all():
        return f"Batch {turn}, drawn at random"
    ranker = ranker_named(queue.dataset.task, queue.kind, batch.ranked_by)
    examples = number(batch.fitted_on, queue.kind.examples)
    refitted = f", refitted on {examples}" if batch.fitted_on else ""
    return f"Batch {turn}, ranked by {ranker.title}{refitted}"


def draw(server: Server, queue: ReviewQueue, batch: Batch | None) -> None:
    engineer = server.visitor.is_engineer
    blind = batch and batch.blind and queue.kind.claim == "predicted"
    facts = ["What is it?" if blind else queue.kind.question]
    if batch and engineer:
        facts.append(_origin(queue, batch))
        if batch.selection:
            facts.append(f"Only: {batch.selection}")
    with markup.heading_row(queue.kind.title, "  ·  ".join(facts)):
        if not engineer:
            return
        _filter(server, queue, batch)
        split_switch(server, queue.kind)
        _annotators_scope(server, queue)
        if server.is_demo:
            _presenter(server, queue, batch)
        with st.popover("Ranking", icon=":material/tune:"), frame.showing_errors():
            _settings(server, queue, batch)


def _possible_searches(server: Server) -> list[QueueKind]:
    with suppress(DlprioError, OSError):  # the page itself says what is wrong
        server.check_has_data()
        dataset = server.session.dataset
        return [kind for kind in SEARCHES.values() if searchable_splits(dataset, kind)]
    return []


def queue_switch(server: Server) -> QueueKind:
    """Offer the searches that the project can have, if there are several."""
    first = server.first_queue() if server.first_queue().find else FAILURES
    kinds = {kind.title: kind for kind in _possible_searches(server)}
    if len(kinds) < 2:
        return next(iter(kinds.values()), first)
    return kinds[markup.switch("Queue", list(kinds), default=first.title)]


def split_switch(server: Server, kind: QueueKind) -> None:
    """Offer the splits that the queue can search, if there are several."""
    splits, now = searchable_splits(server.session.dataset, kind), server.split_of(kind)
    key = f"split-{server.token}-{now}"

    def choose() -> None:
        server.scopes.choose_split(kind, server.visitor, st.session_state[key])

    if len(splits) > 1:
        markup.switch(
            "Split", splits, default=now, format_func=str.capitalize, key=key, on_change=choose
        )


def _filter(server: Server, queue: ReviewQueue, batch: Batch | None) -> None:
    """Draw the menu of badges' marks; or, if the batch keeps to something else, the way back."""
    badges, only = badges_of(queue), server.scopes.selection(queue, server.visitor)
    title = only.title if only else batch.selection if batch else ""
    choices = {
        f"{badge.title}: {mark.name}": marks == index
        for badge, marks in badges
        for index, mark in enumerate(badge.marks)
    }
    if title and title not in choices:
        widen = buttons.once(server.scopes.widen, queue, server.visitor)
        st.button("Back to the whole queue", on_click=widen)
        return
    if not badges:
        return
    label = " or ".join(badge.title for badge, _ in badges)
    names, key = [f"Any {label.lower()}", *choices], f"badge-{server.token}-{title}"

    def choose() -> None:
        if (name := st.session_state[key]) in choices:
            server.scopes.select(queue, server.visitor, name, np.flatnonzero(choices[name]))
        else:
            server.scopes.widen(queue, server.visitor)

    shown = names.index(title) if title else 0
    st.selectbox(
        label, names, shown, key=key, on_change=choose, label_visibility="collapsed", width=230
    )


def _annotators_scope(server: Server, queue: ReviewQueue) -> None:
    """Offer to give the annotators what the engineer is reviewing, if theirs differs."""
    scopes, kind, me = server.scopes, queue.kind, server.visitor
    if not server.visitors.have_accounts() or scopes.is_shared(kind, me):
        return
    with st.popover("Annotators", icon=":material/group:"):
        markup.text(f"They review {scopes.words(kind, ANNOTATORS)}.")
        markup.text(f"You review {scopes.words(kind, me)}.")
        st.button("Give them the same", on_click=buttons.once(scopes.share, queue, me))


def _presenter(server: Server, queue: ReviewQueue, batch: Batch | None) -> None:
    if batch and batch.state == "open":
        st.button(
            "Simulate answers",
            icon=":material/fast_forward:",
            help="Answer the rest of this batch from the held-back truth, marked as simulated.",
            key=f"simulate-{batch.uid}",
            on_click=buttons.once(demo.answer_from_truth, queue, batch),
        )
    with st.popover("Demo", icon=":material/info:", key=f"demo-{server.token}"):
        markup.muted(
            f"The images are from Fashion-MNIST, by Zalando Research. {demo.planted(server.folder)}"
        )
        buttons.confirmed(
            "Reset the demo",
            "The demo starts again with no verdicts. The present ones are kept in "
            f"{demo.next_backup(server.folder)}.",
            "Yes, reset it",
            server.reset_demo,
        )


def _cost_rules(queue: ReviewQueue) -> list[dict[str, Any]]:
    classes = queue.dataset.classes
    called = queue.dataset.now_called
    saved = [
        {"predicted": called(rule.predicted), "true": called(rule.true), "cost": rule.cost}
        for rule in queue.settings.costs
    ]
    types = {"predicted": "string", "true": "string", "cost": float}
    table = pd.DataFrame(saved, columns=list(types)).astype(types).replace("", pd.NA)
    st.caption("Combined puts costly mistakes first. Others cost 1; an empty class means any.")
    columns = {
        "predicted": st.column_config.SelectboxColumn("Predicted", options=classes),
        "true": st.column_config.SelectboxColumn("Really", options=classes),
        "cost": st.column_config.NumberColumn("Cost", min_value=0, default=10, required=True),
    }
    key = f"costs-{key_of(saved)}"
    edited = st.data_editor(table, column_config=columns, num_rows="dynamic", key=key)
    rows = edited.dropna(subset="cost").astype(object).to_dict("records")
    return [{name: value for name, value in row.items() if pd.notna(value)} for row in rows]


def ranker_choices(queue: ReviewQueue) -> tuple[dict[str, str], dict[str, str]]:
    """Return by name each ranker's title, and a sentence on each that is unavailable."""
    rankers, reasons = rankers_of(queue.kind, queue.dataset.task), {}
    for name, ranker in rankers.items():
        if reason := why_unavailable(queue.signals, queue.split, ranker):
            reasons[name] = f"{ranker.title} is unavailable: {reason}."
    return {name: ranker.title for name, ranker in rankers.items()}, reasons


def _settings(server: Server, queue: ReviewQueue, batch: Batch | None) -> None:
    if batch and batch.note:
        markup.notice(batch.note)
    rankers, reasons = ranker_choices(queue)
    usable = [name for name in rankers if name == queue.ranker.name or name not in reasons]
    with st.form(f"settings-{queue.name}", border=False):
        now = usable.index(queue.ranker.name)
        method = st.selectbox("Method", usable, now, rankers.__getitem__)
        size = st.number_input("Batch size", 1, 2000, queue.settings.review.batch_size, 50)
        changes: dict[str, Any] = {"review": {f"{queue.name}_method": method, "batch_size": size}}
        if queue.kind.judges_model:
            changes["costs"] = _cost_rules(queue)
        buttons.submit_for_next_batch(server.session, changes)
    markup.muted(f"{queue.ranker.title}: {queue.ranker.summary}.")
    for reason in reasons.values():
        markup.muted(reason)
    if detached := queue_status(queue).detached:
        markup.muted(f"{detached:,} stored verdicts are about items or classes that have gone.")
