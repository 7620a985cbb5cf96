"""Listing the engineers' rulings, and taking one back. That only adds to the log."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from dlprio_core.review.audits.exposure import NOT_A_COPY
from dlprio_core.review.batches.adjudication import WORDS
from dlprio_core.review.storage.store import IN_PLACE, RULING, STANDING, Store
from dlprio_core.signals.store import SignalStore

Place = Literal["Adjudicate", "Duplicates", "Import", "Items"]
_SAID = """SELECT action, split, item_id, input_hash, kind, value FROM verdicts
    UNION ALL SELECT action, split, item_id, input_hash, 'note', '' FROM notes"""


@dataclass(frozen=True)
class Ruling:
    """One choice, which may cover many items."""

    uid: str
    engineer: str
    at: float
    place: Place


def standing(store: Store, item_id: str = "") -> list[Ruling]:
    """Return the rulings that count, latest first; with `item_id`, only those on that item."""
    about = f"SELECT action FROM ({_SAID}) WHERE item_id = ?1"
    anything = "SELECT 1 FROM verdicts WHERE action = seq"
    rows = store.rows(
        "SELECT uid, annotator, at, CASE WHEN origin = 'imported' THEN 'Import' "
        f"WHEN uid GLOB '{IN_PLACE}*' THEN 'Items' "
        "WHEN batch IS NULL THEN 'Duplicates' ELSE 'Adjudicate' END FROM actions "
        f"WHERE (kind = ?2 OR kind = ?3 AND EXISTS ({anything})) AND {STANDING} "
        f"AND (?1 = '' OR seq IN ({about})) ORDER BY seq DESC",
        item_id,
        NOT_A_COPY,
        RULING,
    )
    return [Ruling(*row) for row in rows]


def items_of(signals: SignalStore, store: Store, ruling: Ruling) -> pd.DataFrame:
    """Return each item's `split`, `item_id`, `row` (-1 if it has gone), and what was `said`."""
    ((seq,),) = store.rows("SELECT seq FROM actions WHERE uid = ?", ruling.uid)
    items = store.query(f"SELECT * FROM ({_SAID}) WHERE action = ?", seq)
    items["said"] = items["kind"].map(WORDS | {"note": NOT_A_COPY}).fillna(items["value"])
    items["row"] = -1
    for name in signals.dataset.split_names:
        own = items[items["split"] == name]
        if len(own):
            rows = signals.dataset.split(name).locate(own["item_id"], own["input_hash"])
            items.loc[own.index, "row"] = rows
    return items[["split", "item_id", "row", "said"]]


def take_back(store: Store, ruling: Ruling, by: str) -> None:
    """Undo the ruling, so that what stood before it counts again. Twice is the same as once."""
    with store.transaction():
        if not store.rows("SELECT 1 FROM actions WHERE undoes = ?", ruling.uid):
            store.undo(ruling.uid, by)
