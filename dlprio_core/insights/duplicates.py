"""Near-duplicates that matter: those whose labels conflict, and leaks from train into the pool."""

import numpy as np
import pandas as pd

from dlprio_core.core.answers import Special
from dlprio_core.core.errors import DlprioError
from dlprio_core.review.audits.exposure import NOT_A_COPY, meet_own, standing_groups
from dlprio_core.review.recording import verdicts_on
from dlprio_core.review.storage.store import RULING, Action, Store, new_uid
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.copies import COPIES
from dlprio_core.signals.store import SignalStore

COLUMNS = ["group", "split", "id", "label", "given_label", "dropped", "conflict", "leak"]
COLUMNS += ["conflict_open", "leak_open"]


def _check_unchanged(signals: SignalStore, store: Store, members: pd.DataFrame) -> None:
    """Refuse to rule on members whose verdicts or rows are no longer those that were shown."""
    facts = ["id", "label", "dropped", "reviewed"]
    for name, shown in members.groupby("split"):
        now = _members(signals, store, name).set_index("row").reindex(shown["row"])
        before, after = (
            table[facts].astype(object).fillna("").to_numpy() for table in (shown, now)
        )
        if (before != after).any():
            raise DlprioError(
                "These items have changed since they were shown, so nothing was recorded. "
                "Look at them again."
            )


def dismiss(signals: SignalStore, store: Store, members: pd.DataFrame, engineer: str) -> None:
    """Record that these members are not copies."""
    with store.transaction():
        _check_unchanged(signals, store, members)
        notes = [
            (m.split, m.id, signals.dataset.split(m.split).keys[m.row], "")
            for m in members.itertuples()
        ]
        store.append(Action(new_uid(), NOT_A_COPY, engineer), notes=notes)


def rule(
    signals: SignalStore, store: Store, members: pd.DataFrame, answer: str | Special, engineer: str
) -> None:
    """Give all of these members one answer. It is one ruling, in however many splits they lie."""
    if (members["split"] == "pool").any():
        meet_own(signals, store)
    with store.transaction():
        _check_unchanged(signals, store, members)
        verdicts = []
        for name, rows in members.groupby("split", sort=False)["row"]:
            verdicts += verdicts_on(signals.dataset, name, rows.to_numpy(int), [answer] * len(rows))
        store.append(Action(new_uid(), RULING, engineer), verdicts)


def _members(signals: SignalStore, store: Store, name: str) -> pd.DataFrame:
    groups, split = standing_groups(signals, store, name), signals.dataset.split(name)
    rows, verdicts = np.flatnonzero(groups >= 0), SplitVerdicts.read(signals.dataset, store, name)
    answers, given = verdicts.answers.take(rows), verdicts.given.take(rows)
    values = {
        "group": groups[rows],
        "split": name,
        "row": rows,
        "id": split.ids[rows],
        "label": pd.Series(answers.labels.or_else(given).texts(), dtype=object),
        "given_label": pd.Series(given.texts(), dtype=object),
        "dropped": answers.dropped,
        "reviewed": ~answers.open,
    }
    return pd.DataFrame(values)


def listed(signals: SignalStore, store: Store) -> pd.DataFrame:
    """List the members of every group, with COLUMNS and the `input`."""
    members = groups_to_review(signals, store, harmless=True).reset_index(drop=True)
    members["input"] = pd.Series(None, members.index, object)
    for name, rows in members.groupby("split")["row"]:
        cells = signals.dataset.split(str(name)).inputs_as_cells(rows.to_numpy(np.int64))
        members.loc[rows.index, "input"] = cells
    return members[[*COLUMNS, "input"]]


def groups_to_review(signals: SignalStore, store: Store, harmless: bool = False) -> pd.DataFrame:
    """List each member, with `row` and `reviewed` as well as COLUMNS. Groups count from 1.

    A conflict is open until its labels agree or each has a verdict; a leak, until the copies on one
    side are dropped. Groups that are neither are listed only if the `harmless` ones are wanted.
    """
    names = [name for name in signals.dataset.split_names if not signals.obstacle(COPIES, name)]
    if not names:
        return pd.DataFrame(columns=[*COLUMNS, "row", "reviewed"])
    table = pd.concat([_members(signals, store, name) for name in names], ignore_index=True)

    def several(column: str, counted: "pd.Series | bool" = True) -> pd.Series:
        values = table[column].where(table[column].notna() & counted)
        return values.groupby(table["group"]).transform("nunique") > 1

    kept = ~table["dropped"]
    unseen = (table["label"].notna() & ~table["reviewed"]).groupby(table["group"]).transform("any")
    table["conflict"] = several("given_label") | several("label", kept)
    table["leak"] = several("split")
    table["conflict_open"] = several("label", kept) & unseen
    table["leak_open"] = several("split", kept)
    table = table[table["conflict"] | table["leak"] | harmless]
    table = table.assign(group=pd.factorize(table["group"])[0] + 1)
    return table.sort_values("group", kind="stable")[[*COLUMNS, "row", "reviewed"]]
