"""Near-duplicates that matter: those whose labels conflict, and leaks from train into the pool."""

import numpy as np
import pandas as pd

from dlprio_core.core.answers import Special, encode, encode_values
from dlprio_core.core.errors import DlprioError
from dlprio_core.ranking.contract import is_open
from dlprio_core.review.audits.exposure import NOT_A_COPY, meet_own, standing_groups
from dlprio_core.review.claims import class_names, given_names
from dlprio_core.review.findings import is_dropped
from dlprio_core.review.storage.store import RULING, Action, Store, Verdict, new_uid
from dlprio_core.review.verdicts import Ledger
from dlprio_core.signals.workspace import Workspace

COLUMNS = ["group", "split", "id", "label", "given_label", "dropped", "conflict", "leak"]
COLUMNS += ["conflict_open", "leak_open"]


def _check_unchanged(workspace: Workspace, store: Store, members: pd.DataFrame) -> None:
    """Refuse to rule on members whose verdicts or rows are no longer those that were shown."""
    facts = ["id", "label", "dropped", "reviewed"]
    for name, shown in members.groupby("split"):
        now = _members(workspace, store, name).set_index("row").reindex(shown["row"])
        before, after = (
            table[facts].astype(object).fillna("").to_numpy() for table in (shown, now)
        )
        if (before != after).any():
            raise DlprioError(
                "These items have changed since they were shown, so nothing was recorded. "
                "Look at them again."
            )


def dismiss(workspace: Workspace, store: Store, members: pd.DataFrame, engineer: str) -> None:
    """Record that these members are not copies."""
    with store.transaction():
        _check_unchanged(workspace, store, members)
        notes = [
            (m.split, m.id, workspace.split(m.split).keys[m.row], "") for m in members.itertuples()
        ]
        store.append(Action(new_uid(), NOT_A_COPY, engineer), notes=notes)


def rule(
    workspace: Workspace, store: Store, members: pd.DataFrame, answer: str | Special, engineer: str
) -> None:
    """Give all of these members one answer. It is one ruling, in however many splits they lie."""
    if (members["split"] == "pool").any():
        meet_own(workspace, store)
    with store.transaction():
        _check_unchanged(workspace, store, members)
        verdicts = []
        for member in members.itertuples():
            split = workspace.split(member.split)
            if workspace.regression:
                stored = encode_values(answer, split.given["targets"].shape[1], member.id)
            else:
                stored = encode(answer, workspace.classes, member.id)
            verdicts.append(Verdict(split.name, member.id, split.keys[member.row], *stored))
        store.append(Action(new_uid(), RULING, engineer), verdicts)


def _members(workspace: Workspace, store: Store, name: str) -> pd.DataFrame:
    groups, split = standing_groups(workspace, store, name), workspace.split(name)
    rows, ledger = np.flatnonzero(groups >= 0), Ledger.read(workspace, store, name)
    answers, given = ledger.answers[rows], given_names(workspace, name, rows)
    if workspace.regression:
        decided = ledger.decided.set_index("row")["value"].reindex(rows).to_numpy()
    else:
        decided = class_names(workspace, np.maximum(answers, -1))
    values = {
        "group": groups[rows],
        "split": name,
        "row": rows,
        "id": split.ids[rows],
        "label": pd.Series(np.where(answers >= 0, decided, given), dtype=object),
        "given_label": pd.Series(given, dtype=object),
        "dropped": is_dropped(answers),
        "reviewed": ~is_open(answers),
    }
    return pd.DataFrame(values)


def groups_to_review(workspace: Workspace, store: Store) -> pd.DataFrame:
    """A row per member, with `row` and `reviewed` as well as COLUMNS. Groups are numbered from 1.

    A conflict is open until its labels agree or each has a verdict; a leak, until the copies on one
    side are dropped.
    """
    names = [name for name in workspace.split_names if not workspace.obstacle("copies", name)]
    if not names:
        return pd.DataFrame(columns=[*COLUMNS, "row", "reviewed"])
    table = pd.concat([_members(workspace, store, name) for name in names], ignore_index=True)

    def several(column: str, counted: "pd.Series | bool" = True) -> pd.Series:
        values = table[column].where(table[column].notna() & counted)
        return values.groupby(table["group"]).transform("nunique") > 1

    kept = ~table["dropped"]
    unseen = (table["label"].notna() & ~table["reviewed"]).groupby(table["group"]).transform("any")
    table["conflict"] = several("given_label") | several("label", kept)
    table["leak"] = several("split")
    table["conflict_open"] = several("label", kept) & unseen
    table["leak_open"] = several("split", kept)
    table = table[table["conflict"] | table["leak"]]
    table = table.assign(group=pd.factorize(table["group"])[0] + 1)
    return table.sort_values("group", kind="stable")[[*COLUMNS, "row", "reviewed"]]
