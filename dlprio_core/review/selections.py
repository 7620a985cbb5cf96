"""Sets of items that are stored, so that a link or a name still means them after a restart."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import array_key
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.split import Split
from dlprio_core.review.storage.store import Store

NAMED = "selections"
"""The store's fact: for each name, a split and the key of a set."""
LONGEST_NAME = 100


class Named(NamedTuple):
    name: str
    split: str
    key: str


def keep(store: Store, dataset: Dataset, rows: Mapping[str, IntArray]) -> str:
    """Store these rows of each split as a set, and return its key."""
    keys = []
    with store.transaction():
        for name in sorted(rows):
            fingerprints = np.sort(dataset.split(name).fingerprints[rows[name]]).astype("<i8")
            keys.append(f"{name}-{array_key(fingerprints)[:16]}")
            store.write(
                "INSERT OR IGNORE INTO populations VALUES (?, ?)", keys[-1], fingerprints.tobytes()
            )
    return ".".join(keys)


def members(store: Store, split: Split, key: str) -> BoolArray:
    """Mark the split's items that are in a set, wherever their rows are by now."""
    marked = np.zeros(len(split), bool)
    for part in key.split("."):
        if not (found := store.rows("SELECT fingerprints FROM populations WHERE key = ?", part)):
            raise DlprioError("This project has no such selection. The link may be another's.")
        if part.startswith(f"{split.name}-"):
            rows = split.rows_of(np.frombuffer(found[0][0], "<i8"))
            marked[rows[rows >= 0]] = True
    return marked


def named(store: Store) -> list[Named]:
    return [Named(name, *place) for name, place in store.fact(NAMED, {}).items()]


def save(store: Store, dataset: Dataset, name: str, split: str, rows: IntArray) -> Named:
    """Store a set under a name that no other set has."""
    if not (name := " ".join(name.split())) or len(name) > LONGEST_NAME:
        raise DlprioError(f"Give the selection a name of at most {LONGEST_NAME} characters.")
    with store.transaction():
        place, known = [split, keep(store, dataset, {split: rows})], store.fact(NAMED, {})
        if known.get(name, place) != place:
            raise DlprioError(f'There is a selection called "{name}" already. Choose another name.')
        store.set_fact(NAMED, known | {name: place})
    return Named(name, *place)


def forget(store: Store, name: str) -> None:
    """Free a name. Links to its set, and queues that keep to it, still work."""
    with store.transaction():
        store.set_fact(NAMED, {k: v for k, v in store.fact(NAMED, {}).items() if k != name})
