"""The strip above a queue: its title, the filter, the demo's buttons and the settings."""

from typing import Any

import pandas as pd
import streamlit as st

from dlprio_core import demo
from dlprio_core.core.files import key_of
from dlprio_core.insights.status import queue_status
from dlprio_core.monitors.boxes import MONITOR_VERDICTS
from dlprio_core.ranking import RANKERS, find_ranker
from dlprio_core.ranking.fitting import why_unavailable
from dlprio_core.review.queues.ranked import Desk, Selection
from dlprio_core.review.storage.store import Batch
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, frame, markup

TITLES = {"failures": "Failures", "faults": "Data faults"}
QUESTIONS = {"failures": "Is the model's prediction right?", "faults": "Is the given label right?"}


def draw(server: Server, desk: Desk, batch: Batch | None) -> None:
    blind = batch and batch.blind and desk.queue == "failures"
    facts, engineer = (
        ["What is it?" if blind else QUESTIONS[desk.queue]],
        server.visitor.is_engineer,
    )
    if batch and engineer:
        served = [b.uid for b in desk.store.batches(desk.queue, desk.split)]
        ranked = f"Batch {served.index(batch.uid) + 1}, ranked by "
        ranked += find_ranker(desk.queue, batch.ranked_by).title
        ranked += f", refitted on {batch.fitted_on:,} verdicts" if batch.fitted_on else ""
        if desk.store.served(batch.uid)["audit"].all():
            ranked = f"Batch {served.index(batch.uid) + 1}, drawn at random"
        facts += [ranked, f"Only: {batch.selection}"] if batch.selection else [ranked]
    with st.container(horizontal=True, vertical_alignment="center"):
        markup.heading(TITLES[desk.queue], "  ·  ".join(facts))
        if not engineer:
            return
        _filter(server, desk, batch)
        if desk.queue == "faults":
            split_switch(server)
        if server.is_demo:
            _presenter(server, desk, batch)
        with st.popover("Ranking", icon=":material/tune:"), frame.showing_errors():
            _settings(server, desk, batch)


def queue_switch(server: Server) -> str:
    return st.segmented_control(
        "Queue",
        list(TITLES),
        default=server.first_queue(),
        required=True,
        format_func=TITLES.__getitem__,
        label_visibility="collapsed",
    )


def split_switch(server: Server) -> None:
    """Offered if both splits have labels."""
    names, key = ["Train", "Pool"], f"split-{server.token}-{server.faults_in_pool}"

    def choose() -> None:
        server.faults_in_pool = st.session_state[key] == "Pool"

    if len(server.labelled_splits()) > 1:
        st.segmented_control(
            "Split",
            names,
            default=names[server.faults_in_pool],
            required=True,
            key=key,
            on_change=choose,
            label_visibility="collapsed",
        )


def _filter(server: Server, desk: Desk, batch: Batch | None) -> None:
    """The menu of monitor verdicts; or, if the batch keeps to something else, the way back."""
    monitor, only = desk.monitor_verdicts(), server.selection(desk)
    names = ["Any monitor verdict", *(f"Monitor: {name}" for name in MONITOR_VERDICTS)]
    title = only.title if only else batch.selection if batch else ""
    if title and title not in names:
        st.button("Back to the whole queue", on_click=buttons.once(server.select, desk, None))
        return
    if monitor is None:
        return
    shown = names.index(title) if title else 0
    key = f"monitor-{server.token}-{shown}"

    def choose() -> None:
        chosen = names.index(st.session_state[key])
        server.select(desk, Selection(names[chosen], monitor == chosen - 1) if chosen else None)

    st.selectbox(
        "Monitor verdict",
        names,
        shown,
        key=key,
        on_change=choose,
        label_visibility="collapsed",
        width=190,
    )


def _presenter(server: Server, desk: Desk, batch: Batch | None) -> None:
    if batch and batch.state == "open":
        st.button(
            "Simulate answers",
            icon=":material/fast_forward:",
            help="Answer the rest of this batch from the held-back truth, marked as simulated.",
            key=f"simulate-{batch.uid}",
            on_click=buttons.once(demo.answer_from_truth, desk, batch),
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


def _cost_rules(desk: Desk) -> list[dict[str, Any]]:
    rules, classes = desk.workspace.settings.costs, desk.workspace.classes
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


def _settings(server: Server, desk: Desk, batch: Batch | None) -> None:
    if st.session_state.pop("ranking-saved", False):
        st.toast("Saved. It applies from the next batch.")
    if batch and batch.note:
        markup.notice(batch.note)
    rankers = RANKERS[desk.queue]
    reasons = {r.name: why_unavailable(desk.workspace, desk.split, r) for r in rankers}
    usable = {r.name: r for r in rankers if r is desk.ranker or not reasons[r.name]}
    with st.form(f"settings-{desk.queue}", border=False):
        method = st.selectbox(
            "Method",
            list(usable),
            list(usable).index(desk.ranker.name),
            lambda name: usable[name].title,
        )
        size = st.number_input("Batch size", 1, 2000, desk.workspace.settings.review.batch_size, 50)
        costs = _cost_rules(desk) if desk.queue == "failures" else None
        if st.form_submit_button("Use from the next batch"):
            changes = {"review": {f"{desk.queue}_method": method, "batch_size": size}}
            server.session.set(changes if costs is None else {**changes, "costs": costs})
            st.session_state["ranking-saved"] = True
            st.rerun()
    markup.muted(f"{desk.ranker.title}: {desk.ranker.summary}.")
    for ranker in rankers:
        if reasons[ranker.name]:
            markup.muted(f"{ranker.title} is unavailable: {reasons[ranker.name]}.")
    if detached := queue_status(desk).detached:
        markup.muted(f"{detached:,} stored verdicts are about items or classes that have gone.")
