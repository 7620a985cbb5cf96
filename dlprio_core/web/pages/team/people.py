"""Throughput and agreement, and withdrawing one person's verdicts."""

import time
from functools import partial

import pandas as pd
import streamlit as st

from dlprio_core.core.answers import Said
from dlprio_core.review.batches.leases import end_batches, holds
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.team import agreement, withdrawal
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import buttons, markup

COLUMNS = {
    "name": st.column_config.TextColumn("Name"),
    "verdicts": st.column_config.NumberColumn("Verdicts", format="localized"),
    "last_day": st.column_config.NumberColumn("Last 24 hours", format="localized"),
    "per_hour": st.column_config.NumberColumn(
        "Per hour", format="%.0f", help="In the grid, leaving out pauses of over five minutes"
    ),
    "unsure": st.column_config.NumberColumn("Unsure", format="%.1f%%"),
    "agreement": st.column_config.ProgressColumn(
        "Agreement with the consensus", format="%.1f%%", min_value=0, max_value=100, color="violet"
    ),
    "compared": st.column_config.NumberColumn(
        "Compared", format="localized", help="Settled items that somebody else answered too"
    ),
    "holds": st.column_config.TextColumn("Holds a batch"),
}


def _held(server: Server) -> dict[str, str]:
    minutes = server.session.settings.team.lease_minutes
    return {
        batch.annotator: f"{batch.queue}, idle for {(time.time() - batch.touched_at) // 60:.0f} min"
        for batch in server.session.store.open_batches()
        if holds(batch, minutes)
    }


def _figures(splits: list[SplitVerdicts], said: pd.DataFrame) -> None:
    def count(*states: str) -> str:
        return f"{sum(len(verdicts.rows_in(*states)) for verdicts in splits):,}"

    alpha, items = agreement.team_alpha(said)
    basis = f"on {items:,} items with several opinions" if items else "No item has two opinions"
    if items and splits[0].team.adaptive:
        basis += ", which are the doubtful ones"
    given = said["item"][~said["ruling"]]
    each = f"{len(given) / given.nunique():.2f} opinions per item" if len(given) else ""
    settled = sum(int((verdicts.decided["said"] != Said.UNSURE).sum()) for verdicts in splits)
    markup.figures(
        [
            ("Settled items", f"{settled:,}", each),
            ("Need more opinions", count("pending"), "They do not count yet"),
            ("To adjudicate", count("disputed", "unsure"), "Ties and unsure answers"),
            ("Krippendorff's alpha", "-" if alpha is None else f"{alpha:.2f}", basis),
        ]
    )


def _withdraw(server: Server, name: str) -> None:
    withdrawal.withdraw(server.session.store, name, server.annotator)
    st.session_state["team-said"] = f"The verdicts that {name} gave until now are withdrawn."


def _reinstate(server: Server, name: str) -> None:
    withdrawal.reinstate(server.session.store, name, server.annotator)
    st.session_state["team-said"] = f"The verdicts of {name} count again."


def _return_batch(server: Server, name: str) -> None:
    end_batches(server.session.store, name, "return")
    st.session_state["team-said"] = f"What {name} had not answered is back in the queue."


def _actions(server: Server, names: list[str], held: dict[str, str]) -> None:
    gone = withdrawal.withdrawn(server.session.store)
    if gone:
        markup.muted(
            f"Withdrawn: the earlier verdicts of {', '.join(sorted(gone))}. The table counts only "
            "those that they have given since."
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox("Person", sorted({*names, *gone, *held}), None, width=260)
        buttons.confirmed(
            "Withdraw their verdicts",
            f"Every verdict that {name} has given stops counting, and those items return to the "
            "queue. Nothing is deleted, and you can let them count again.",
            "Yes, withdraw them",
            partial(_withdraw, server, name or ""),
            disabled=name not in names,
        )
        reinstate = buttons.once(_reinstate, server, name or "")
        st.button("Let them count again", on_click=reinstate, disabled=name not in gone)
        buttons.confirmed(
            "Return their batch",
            f"{name} can no longer answer in their batch, and its open items go to others. The "
            "answers given so far stay.",
            "Yes, return it",
            partial(_return_batch, server, name or ""),
            disabled=name not in held,
        )


def draw(server: Server) -> None:
    if not server.has_data():
        markup.notice("This project has no data yet.")
        return
    dataset, store = server.session.dataset, server.session.store
    splits = [SplitVerdicts.read(dataset, store, name) for name in dataset.split_names]
    said, held = agreement.opinions(splits), _held(server)
    _figures(splits, said)
    table = agreement.people(said)
    names = table["name"].tolist()
    if everyone := sorted({*names, *held}):
        table = table.set_index("name").reindex(everyone).rename_axis("name").reset_index()
        table = table.astype(dict.fromkeys(table.columns[1:], float))
        table = table.fillna({"verdicts": 0, "last_day": 0, "compared": 0})
        shown = table.assign(
            unsure=100 * table["unsure"],
            agreement=100 * table["agreement"],
            holds=table["name"].map(held).fillna(""),
        )
        st.dataframe(shown, column_config=COLUMNS, hide_index=True, placeholder="-")
    else:
        markup.muted("Nobody has given a verdict yet.")
    _actions(server, names, held)
