"""The sizes and first rows of an export's tables, which are kept until something changes."""

from weakref import WeakKeyDictionary

import pandas as pd

from dlprio_core.exchange.results import offered
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.workspace import Workspace

ROWS = 1000
Previews = dict[str, tuple[int, pd.DataFrame]]
_KEPT: WeakKeyDictionary[Workspace, tuple[object, Previews]] = WeakKeyDictionary()


def _changes_first(table: pd.DataFrame) -> pd.DataFrame:
    if "status" not in table:
        return table.head(ROWS).copy()
    changed = table["status"].isin(("corrected", "labelled")).to_numpy()
    return table.iloc[(~changed).argsort(kind="stable")[:ROWS]]


def previews(workspace: Workspace, store: Store) -> Previews:
    """By file: its number of rows, and the first of them with changed labels ahead."""
    splits = [
        (workspace.split(name).key, workspace.signal_key("outputs", name), bool(found))
        for name in workspace.split_names
        for found in [workspace.find("outputs", name)]
    ]
    state, kept = (store.uid, store.revision(), splits), _KEPT.get(workspace)
    if kept is None or kept[0] != state:
        whole = offered(workspace, store)
        kept = _KEPT[workspace] = state, {n: (len(t), _changes_first(t)) for n, t in whole.items()}
    return kept[1]
