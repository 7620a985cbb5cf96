"""The sizes and first rows of an export's tables, which are kept until something changes."""

import pandas as pd

from dlprio_core.core.memo import Memo
from dlprio_core.exchange.results import offered
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore

ROWS = 1000


def _changes_first(table: pd.DataFrame) -> pd.DataFrame:
    if "status" not in table:
        return table.head(ROWS).copy()
    changed = table["status"].isin(("corrected", "labelled")).to_numpy()
    return table.iloc[(~changed).argsort(kind="stable")[:ROWS]]


def previews(signals: SignalStore, store: Store, memo: Memo) -> dict[str, tuple[int, pd.DataFrame]]:
    """Return by file its number of rows, and the first of them with changed labels ahead."""

    def compute() -> dict[str, tuple[int, pd.DataFrame]]:
        return {name: (len(t), _changes_first(t)) for name, t in offered(signals, store).items()}

    splits = [
        (split.key, signals.key(OUTPUTS, split.name), signals.lookup(OUTPUTS, split.name) is None)
        for split in signals.dataset.splits
    ]
    return memo.get("previews", (signals, store.uid, store.revision(), splits), compute)
