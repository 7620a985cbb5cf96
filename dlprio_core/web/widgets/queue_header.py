"""The strip above a queue: its title, the filter, the demo's buttons and the settings."""

from typing import Any

import pandas as pd
import streamlit as st

from dlprio_core import demo
from dlprio_core.core.files import key_of
from dlprio_core.core.queue_kinds import QUEUE_KINDS, QueueKind
from dlprio_core.insights.status import queue_status
from dlprio_core.ranking.registry import ranker_named, rankers_of, why_unavailable
from dlprio_core.review.batches.ranked import Selection
from dlprio_core.review.queues.availability import searchable_splits
from dlprio_core.review.queues.badges import badges_of
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.storage.store import Batch
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, frame, markup


def draw(server: Server, queue: ReviewQueue, batch: Batch | None) -> None:
    blind = batch and batch.blind and queue.kind.claim == "predicted"
    facts, engineer = (
        ["What is it?" if blind else queue.kind.question],
        server.visitor.is_engineer,
    )
    if batch and engineer:
        served = [b.uid for b in queue.store.batches(queue.name, queue.split)]
        ranked = f"Batch {served.index(batch.uid) + 1}, ranked by "
        ranked += ranker_named(queue.dataset.task, queue.kind, batch.ranked_by).title
        ranked += f", refitted on {batch.fitted_on:,} verdicts" if batch.fitted_on else ""
        if queue.store.served(batch.uid)["audit"].all():
            ranked = f"Batch {served.index(batch.uid) + 1}, drawn at random"
        facts += [ranked, f"Only: {batch.selection}"] if batch.selection else [ranked]
    with st.container(horizontal=True, vertical_alignment="center"):
        markup.heading(queue.kind.title, "  ·  ".join(facts))
        if not engineer:
            return
        _filter(server, queue, batch)
        split_switch(server, queue.kind)
        if server.is_demo:
            _presenter(server, queue, batch)
        with st.popover("Ranking", icon=":material/tune:"), frame.showing_errors():
            _settings(server, queue, batch)


def queue_switch(server: Server) -> QueueKind:
    name = st.segmented_control(
        "Queue",
        list(QUEUE_KINDS),
        default=server.first_queue().name,
        required=True,
        format_func=lambda name: QUEUE_KINDS[name].title,
        label_visibility="collapsed",
    )
    return QUEUE_KINDS[name]


def split_switch(server: Server, kind: QueueKind) -> None:
    """Offer the splits that the queue can search, if there are several."""
    splits, now = searchable_splits(server.session.dataset, kind), server.split_of(kind)
    key = f"split-{server.token}-{now}"

    def choose() -> None:
        server.chosen_splits[kind] = st.session_state[key]

    if len(splits) > 1:
        st.segmented_control(
            "Split",
            splits,
            default=now,
            format_func=str.capitalize,
            required=True,
            key=key,
            on_change=choose,
            label_visibility="collapsed",
        )


def _filter(server: Server, queue: ReviewQueue, batch: Batch | None) -> None:
    """Draw the menu of badges' marks; or, if the batch keeps to something else, the way back."""
    badges, only = badges_of(queue), server.selection(queue)
    title = only.title if only else batch.selection if batch else ""
    choices = {
        f"{badge.title}: {mark.name}": (marks, index)
        for badge, marks in badges
        for index, mark in enumerate(badge.marks)
    }
    if title and title not in choices:
        st.button("Back to the whole queue", on_click=buttons.once(server.select, queue, None))
        return
    if not badges:
        return
    label = " or ".join(badge.title for badge, _ in badges)
    names, key = [f"Any {label.lower()}", *choices], f"badge-{server.token}-{title}"

    def choose() -> None:
        name = st.session_state[key]
        marks, index = choices.get(name, (None, 0))
        server.select(queue, None if marks is None else Selection(name, marks == index))

    shown = names.index(title) if title else 0
    st.selectbox(
        label, names, shown, key=key, on_change=choose, label_visibility="collapsed", width=230
    )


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
        markup.muted(f"The images are from Fashion-MNIST, by Zalando Research. {demo.data.PLANTED}")
        buttons.confirmed(
            "Reset the demo",
            "The demo starts again with no verdicts. The present ones are kept in "
            f"{demo.next_backup(server.folder)}.",
            "Yes, reset it",
            server.reset_demo,
        )


def _cost_rules(queue: ReviewQueue) -> list[dict[str, Any]]:
    rules, classes = queue.settings.costs, queue.dataset.classes
    table = pd.DataFrame(
        {
            "predicted": pd.Series([rule.predicted or None for rule in rules], dtype="string"),
            "true": pd.Series([rule.true or None for rule in rules], dtype="string"),
            "cost": pd.Series([rule.cost for rule in rules], dtype=float),
        }
    )
    st.caption("Fused puts costly mistakes first. Others cost 1; an empty class means any.")
    columns = {
        "predicted": st.column_config.SelectboxColumn("Predicted", options=classes),
        "true": st.column_config.SelectboxColumn("Really", options=classes),
        "cost": st.column_config.NumberColumn("Cost", min_value=0, default=10, required=True),
    }
    key = f"costs-{key_of([rule.model_dump() for rule in rules])}"
    edited = st.data_editor(table, column_config=columns, num_rows="dynamic", key=key)
    rows = edited.dropna(subset="cost").astype(object).to_dict("records")
    return [{name: value for name, value in row.items() if pd.notna(value)} for row in rows]


def _settings(server: Server, queue: ReviewQueue, batch: Batch | None) -> None:
    if st.session_state.pop("ranking-saved", False):
        st.toast("Saved. It applies from the next batch.")
    if batch and batch.note:
        markup.notice(batch.note)
    rankers = rankers_of(queue.kind, queue.dataset.task).values()
    reasons = {r.name: why_unavailable(queue.signals, queue.split, r) for r in rankers}
    usable = {r.name: r for r in rankers if r is queue.ranker or not reasons[r.name]}
    with st.form(f"settings-{queue.name}", border=False):
        method = st.selectbox(
            "Method",
            list(usable),
            list(usable).index(queue.ranker.name),
            lambda name: usable[name].title,
        )
        size = st.number_input("Batch size", 1, 2000, queue.settings.review.batch_size, 50)
        costs = _cost_rules(queue) if queue.kind.judges_model else None
        if st.form_submit_button("Use from the next batch"):
            changes = {"review": {f"{queue.name}_method": method, "batch_size": size}}
            server.session.set(changes if costs is None else {**changes, "costs": costs})
            st.session_state["ranking-saved"] = True
            st.rerun()
    markup.muted(f"{queue.ranker.title}: {queue.ranker.summary}.")
    for ranker in rankers:
        if reasons[ranker.name]:
            markup.muted(f"{ranker.title} is unavailable: {reasons[ranker.name]}.")
    if detached := queue_status(queue).detached:
        markup.muted(f"{detached:,} stored verdicts are about items or classes that have gone.")
