"""What people have written about classes: their descriptions, and proposals for new ones."""

import pandas as pd

from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.data.classes import spelling
from dlprio_core.data.dataset import Dataset
from dlprio_core.review.changes.renaming import labels_today
from dlprio_core.review.storage.store import STANDING, Action, Store, new_uid

DESCRIPTION, PROPOSAL = "description", "proposal"
"""Kinds of action. A description's note has the class in place of an item."""
LONGEST = 2000


def descriptions(dataset: Dataset, store: Store) -> dict[str, str]:
    """Return the latest description of each class that has one. It follows a renaming."""
    notes = store.query(
        "SELECT item_id, text, at FROM notes CROSS JOIN actions ON action = seq "
        "WHERE split = '' AND kind = ? ORDER BY seq",
        DESCRIPTION,
    )
    if notes.empty:
        return {}
    like = dataset.labels(dataset.split_names[0])
    names = labels_today(store, notes["item_id"], notes["at"], like).texts()
    latest = dict(zip(names, notes["text"], strict=True))
    return {name: text for name, text in latest.items() if name and text}


def describe(dataset: Dataset, store: Store, name: str, text: str, by: str) -> None:
    if name not in dataset.classes:
        raise DlprioError(f'"{name}" is not a class.{did_you_mean(str(name), dataset.classes)}')
    if not isinstance(text, str) or len(text) > LONGEST:
        raise DlprioError(f"A description is a text of at most {LONGEST:,} characters.")
    if text.strip() != descriptions(dataset, store).get(name, ""):
        store.append(Action(new_uid(), DESCRIPTION, by), notes=[("", name, "", text.strip())])


def proposals(dataset: Dataset, store: Store) -> pd.DataFrame:
    """List the proposals whose `name` is no class yet, each with the item that it was made on."""
    table = store.query(
        "SELECT uid, annotator, split, item_id, input_hash, text AS name FROM notes "
        f"JOIN actions ON action = seq WHERE kind = ? AND {STANDING} ORDER BY seq",
        PROPOSAL,
    )
    edited = (name for edit in dataset.class_edits for name in edit.names)
    taken = set(map(spelling, (*dataset.classes, *edited)))
    return table[~table["name"].map(spelling).isin(taken)]


def dismiss(store: Store, uids: list[str], by: str) -> None:
    with store.transaction():
        for uid in uids:
            store.undo(uid, by)
