"""The head's labels that an engineer has accepted. They are no verdicts, and teach nothing."""

import numpy as np

from dlprio_core.core.arrays import BoolArray, class_members
from dlprio_core.core.labels import Labels
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.split import Split
from dlprio_core.review import selections
from dlprio_core.review.changes.renaming import labels_today
from dlprio_core.review.storage.store import STANDING, Action, Store, new_uid
from dlprio_core.review.verdicts import SplitVerdicts

KIND = "accepted"
"""Such an action has a note for each class, which holds the key of its set of items."""
PRECISION, LABELLED_BY, MODEL = "accepted precision", "labelled_by", "model"
"""The store's fact about the last of them; and a training set's column, with its word for them."""


def given_by_model(split: Split) -> BoolArray:
    """Mark the labels that the source itself says are a model's, as a training set does."""
    said = split.metadata.get(LABELLED_BY)
    return np.zeros(len(split), bool) if said is None else said.isin([MODEL]).to_numpy()


def _standing(store: Store) -> list[tuple[str, int, float]]:
    return store.rows(f"SELECT uid, seq, at FROM actions WHERE kind = ? AND {STANDING}", KIND)


def withdraw(store: Store, by: str) -> None:
    with store.transaction():
        for uid, *_ in _standing(store):
            store.undo(uid, by)


def save(dataset: Dataset, store: Store, labels: Labels, precision: float, by: str) -> None:
    """Accept these labels of the pool, in place of any that were accepted before."""
    with store.transaction():
        withdraw(store, by)
        notes = []
        for rows in class_members(labels.class_indices):
            name = labels.classes[labels.class_indices[rows[0]]]
            notes.append(("", name, "", selections.keep(store, dataset, {"pool": rows})))
        store.append(Action(new_uid(), KIND, by), notes=notes)
        store.set_fact(PRECISION, precision)


def _read(store: Store, verdicts: SplitVerdicts, seq: int, at: float) -> Labels:
    notes = store.rows("SELECT item_id, text FROM notes WHERE action = ?", seq)
    places = np.full(len(verdicts.split), -1)
    for place, (_, key) in enumerate(notes):
        places[selections.members(store, verdicts.split, key)] = place
    return labels_today(store, [name for name, _ in notes], at, verdicts.given).take(places)


def model_labels(store: Store, verdicts: SplitVerdicts) -> Labels:
    """Return the accepted labels of the items about which no person has said anything."""
    given = verdicts.given
    if verdicts.split.name != "pool" or not (standing := _standing(store)):
        return given.only(np.zeros(len(given), bool))
    state = standing[-1], verdicts.split, given.classes
    if store.readings.get(KIND, (None,))[0] != state:
        store.readings[KIND] = state, _read(store, verdicts, *standing[-1][1:])
    labels: Labels = store.readings[KIND][1]
    untouched = ~np.isin(np.arange(len(given)), verdicts.current["row"])
    return labels.only(untouched & ~given.present)
