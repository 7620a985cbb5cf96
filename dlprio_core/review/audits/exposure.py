"""Which of the pool's items a model may have learnt, and so cannot be judged by.

A model can have learnt any verdict that was given before dlprio first knew that model.
"""

import json
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.core.files import key_of
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.identity.evidence import EMBEDDINGS, FEATURES, INPUT
from dlprio_core.review import selections
from dlprio_core.review.audits import versions
from dlprio_core.review.audits.versions import Version
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.copies import COPIES
from dlprio_core.signals.outputs import model_version
from dlprio_core.signals.store import SignalStore

GIVEN_EARLIER = "given earlier"
VOUCHED, NEVER = -1, 2**62
"""Revisions before and after every verdict."""
NOT_A_COPY = "not a copy"
"""The kind of action that takes items out of their group of copies."""
TRAINED_ON = "trained on"
"""The store's fact: for each version that dlprio trained, the key of the pool's items it learnt."""


class Seen(NamedTuple):
    """The pool's verdicts up to a revision of the log, and some stored sets of its items."""

    upto: int = 0
    sets: str = ""


def note_given_earlier(store: Store, action: int) -> None:
    """Record that an action repeats another project's verdicts, which any model may have learnt."""
    store.set_fact(GIVEN_EARLIER, [*store.fact(GIVEN_EARLIER, []), action])


def _first_verdicts(dataset: Dataset, store: Store) -> IntArray:
    """Return the log's revision at each pool item's first verdict, undone or not; else NEVER."""
    log = store.query(
        "SELECT item_id, input_hash, "
        "min(iif(action IN (SELECT value FROM json_each(?)), 0, action)) AS first "
        "FROM verdicts WHERE split = 'pool' GROUP BY item_id, input_hash ORDER BY first DESC",
        json.dumps(store.fact(GIVEN_EARLIER, [])),
    )
    pool = dataset.split("pool")
    first = np.full(len(pool) + 1, NEVER)
    first[pool.locate(log["item_id"], log["input_hash"])] = log["first"].to_numpy(np.int64)
    return first[:-1]


def revision_at(store: Store, moment: float) -> int:
    later = store.rows("SELECT min(seq) FROM actions WHERE at > ?", moment)[0][0]
    return store.revision() if later is None else int(later) - 1


def _cutoff(store: Store, version: Version) -> int:
    """Return the revision up to which the version may have learnt the log.

    Database 3 has no record of that, so there the time at which it was kept serves.
    """
    noted = store.rows("SELECT known_from, vouched FROM models WHERE key = ?", version.key)
    if not noted:
        return revision_at(store, version.kept_at)
    return VOUCHED if noted[0][1] else int(noted[0][0])


def _note(store: Store, key: str, known_from: int) -> None:
    earliest = "ON CONFLICT (key) DO UPDATE SET known_from = min(known_from, ?2)"
    store.write(f"INSERT INTO models (key, known_from) VALUES (?1, ?2) {earliest}", key, known_from)


def keep(signals: SignalStore, store: Store, version: Version, rename: bool = False) -> None:
    """Keep a version. One that predicts as an earlier one does has been known for as long."""
    cutoffs, judged = [store.revision()], _first_verdicts(signals.dataset, store) < NEVER
    seen = version.predicted.present
    for other in versions.stored(signals, store):
        if other.key == version.key:
            inherits = not _is_noted(store, version)
        else:
            one_sided = (seen != other.predicted.present) & judged
            differs = version.predicted.differs(other.predicted) | one_sided
            inherits = bool((seen & other.predicted.present).any()) and not differs.any()
        if inherits:
            cutoffs.append(_cutoff(store, other))
            if not _is_noted(store, version):
                _note_sets(store, version.key, store.fact(TRAINED_ON, {}).get(other.key, ""))
    _note(store, version.key, min(cutoffs))
    if seen.any():
        versions.save(signals, store, version, rename)


def keep_own(signals: SignalStore, store: Store, name: str = "") -> None:
    """Keep the project's present model, under a new `name` if one is given."""
    if (version := versions.own(signals)) is None:
        return
    query = "SELECT min(opened_at) FROM batches WHERE split = 'pool' AND model_version = ?"
    served = store.rows(query, model_version(signals, "pool"))[0][0]
    if served and not _is_noted(store, version):  # in database 3, which noted no models
        _note(store, version.key, revision_at(store, served))
    keep(signals, store, replace(version, name=name or version.name), rename=bool(name))


def _is_noted(store: Store, version: Version) -> bool:
    return bool(store.rows("SELECT 1 FROM models WHERE key = ?", version.key))


def meet_own(signals: SignalStore, store: Store) -> Version | None:
    """Return the project's model, having kept it if it is new. Call it before any pool verdict."""
    version = versions.own(signals)
    if version and not _is_noted(store, version):
        keep_own(signals, store)
    return version


def seen_by_own(signals: SignalStore, store: Store) -> Seen:
    """Return what the project's model may have learnt of the pool."""
    version = meet_own(signals, store)
    if version is None:
        return Seen()
    return Seen(_cutoff(store, version), store.fact(TRAINED_ON, {}).get(version.key, ""))


def _note_sets(store: Store, key: str, sets: str) -> None:
    with store.transaction():
        known = store.fact(TRAINED_ON, {})
        parts = dict.fromkeys(filter(None, f"{known.get(key, '')}.{sets}".split(".")))
        if parts:
            store.set_fact(TRAINED_ON, known | {key: ".".join(parts)})


def note_trained(store: Store, trained: SignalStore, seen: Seen) -> None:
    """Record all that a model which dlprio trained has seen."""
    with store.transaction():
        _note_sets(store, key_of(trained.model.key), seen.sets)
        _note(store, key_of(trained.model.key), seen.upto)


def vouch(store: Store, version: Version, held_out: bool = True) -> None:
    """Record an engineer's word that a version has learnt no verdict on the pool; or undo that."""
    with store.transaction():
        if not _is_noted(store, version):
            _note(store, version.key, _cutoff(store, version))
        store.write("UPDATE models SET vouched = ? WHERE key = ?", held_out, version.key)


def is_vouched(store: Store, version: Version) -> bool:
    return bool(store.rows("SELECT 1 FROM models WHERE key = ? AND vouched", version.key))


def trained_on(dataset: Dataset, store: Store, version: Version | None) -> BoolArray:
    """Mark the pool's items on which dlprio has trained the version."""
    pool = dataset.split("pool")
    sets = store.fact(TRAINED_ON, {}).get(version.key) if version else None
    return selections.members(store, pool, sets) if sets else np.zeros(len(pool), bool)


def learnable(dataset: Dataset, store: Store, version: Version | None) -> BoolArray:
    """Mark the pool's items whose verdict the version may have learnt."""
    upto = VOUCHED
    if version is not None and not dataset.settings.review.held_out:
        upto = _cutoff(store, version)
    learnt = trained_on(dataset, store, version)
    if upto == VOUCHED or not (upto or store.fact(GIVEN_EARLIER)):
        return learnt
    return learnt | (_first_verdicts(dataset, store) <= upto)


def standing_groups(signals: SignalStore, store: Store, name: str) -> IntArray:
    """Return each item's group of copies; -1 if it has none, or someone said that it is no copy."""
    groups = np.array(signals.get(COPIES, name))
    marks = store.notes(name, NOT_A_COPY)
    rows = signals.dataset.split(name).locate(marks["item_id"], marks["input_hash"])
    groups[rows[rows >= 0]] = -1
    return groups


def copied_from_train(signals: SignalStore, store: Store) -> BoolArray:
    """Mark the pool's items that have a copy in train. Near-copies show only after a scan."""
    pool = signals.dataset.split("pool")
    copied = np.zeros(len(pool), bool)
    if "train" not in signals.dataset.split_names:
        return copied
    ours, theirs = pool.roster.present, signals.dataset.split("train").roster.present
    for name in (INPUT,) if pool.inputs else (EMBEDDINGS, FEATURES):
        if name in ours and name in theirs:
            telling = name == INPUT or 2 * ours[name].nunique() > len(ours)
            copied |= telling & ours[name].isin(theirs[name]).to_numpy()
    if all(signals.lookup(COPIES, name, compute=True) is not None for name in ("pool", "train")):
        own, trained_on = (standing_groups(signals, store, name) for name in ("pool", "train"))
        copied |= (own >= 0) & np.isin(own, trained_on)
    return copied
