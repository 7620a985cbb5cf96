"""Which classes fit an item of which somebody said "several fit".

They are stored as a note under the verdict's own action, and so stand and fall with it.
"""

import json
from collections.abc import Iterable

from dlprio_core.core.answers import AMBIGUOUS
from dlprio_core.review.changes.renaming import labels_today
from dlprio_core.review.storage.store import Store, Verdict
from dlprio_core.review.verdicts import SplitVerdicts


def as_notes(named: Iterable[tuple[Verdict, list[str]]]) -> list[tuple[str, str, str, str]]:
    """Return the notes to store with these verdicts, each of which comes with its classes."""
    return [
        (verdict.split, verdict.item_id, verdict.input_hash, json.dumps(names))
        for verdict, names in named
        if names and verdict.kind == AMBIGUOUS.value
    ]


def by_row(store: Store, verdicts: SplitVerdicts) -> dict[int, list[str]]:
    """Return the classes that any current verdict names for an item, as they are now called."""
    current = verdicts.current[verdicts.current["kind"] == AMBIGUOUS.value]
    if current.empty:
        return {}
    query = "SELECT uid, input_hash, text FROM notes JOIN actions ON action = seq WHERE split = ?"
    named = current.merge(store.query(query, verdicts.split.name), on=["uid", "input_hash"])
    named = named.assign(text=named["text"].map(json.loads)).explode("text")
    named["text"] = labels_today(store, named["text"], named["at"], verdicts.given).texts()
    named = named.dropna(subset="text").drop_duplicates(["row", "text"])
    return {int(row): sorted(names) for row, names in named.groupby("row")["text"]}
