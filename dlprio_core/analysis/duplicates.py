"""Near-duplicates that matter: those whose labels conflict, and leaks from train into the pool."""

import numpy as np
import pandas as pd

from dlprio_core.rankers.base import is_open
from dlprio_core.review.claims import class_names, given_names
from dlprio_core.review.exposure import NOT_A_COPY, standing_groups
from dlprio_core.review.findings import is_dropped
from dlprio_core.review.ledger import Ledger
from dlprio_core.review.store import Action, Store, new_uid
from dlprio_core.signals.workspace import Workspace

COLUMNS = ["group", "split", "id", "label", "given_label", "dropped", "conflict", "leak"]
COLUMNS += ["conflict_open", "leak_open"]


def dismiss(workspace: Workspace, store: Store, members: pd.DataFrame, annotator: str) -> str:
    """Record that these members are not copies. Returns the uid by which that can be undone."""
    action = Action(new_uid(), NOT_A_COPY, annotator)
    notes = [
        (m.split, m.id, workspace.split(m.split).keys[m.row], "") for m in members.itertuples()
    ]
    store.append(action, notes=notes)
    return action.uid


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
