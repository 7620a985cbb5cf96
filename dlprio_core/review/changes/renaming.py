"""Classes that were renamed after verdicts had named them.

The store remembers a few items of each class. If those now belong to another, the class has been
renamed, even if its old name is still in use.
"""

import time
from collections import Counter
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, IntArray, class_members
from dlprio_core.core.errors import UndecidedError
from dlprio_core.core.labels import Labels
from dlprio_core.data.classes import positions
from dlprio_core.review.changes import class_log
from dlprio_core.review.changes.rosters import Decision
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.outputs import OUTPUTS, uses_stand_in
from dlprio_core.signals.store import SignalStore

EXAMPLES, RENAMINGS = "class examples", "renamings"
"""The store's facts. A renaming has its time, its `names` from old to new, and those `let_go`."""
MOST_EXAMPLES, FEWEST_EXAMPLES = 20, 5


def _renamings(store: Store) -> list[dict[str, Any]]:
    """Return in their order those that followed a source, and those that engineers made."""
    timed = [(renaming["at"], renaming) for renaming in store.fact(RENAMINGS, [])]
    timed += class_log.renamings(store)
    return [renaming for _, renaming in sorted(timed, key=itemgetter(0))]


def _covers(renaming: dict[str, Any], times: Any) -> BoolArray:
    times = np.asarray(times, float)
    return np.asarray((times >= renaming.get("since", 0)) & (times <= renaming["at"]))


def _renamed(names: pd.Series, times: Any, renaming: dict[str, Any]) -> pd.Series:
    applies = names.isin(renaming["names"]) & _covers(renaming, times)
    return names.mask(applies, names.map(renaming["names"]))


def labels_today(store: Store, texts: Any, times: Any, like: Labels) -> Labels:
    """Read stored labels as they were meant at their times. One whose class has gone is absent."""
    texts = pd.Series(np.asarray(texts, dtype=object), dtype=object)
    for renaming in _renamings(store):
        texts = _renamed(texts, times, renaming)
    return like.parse(texts.tolist())


def _claimed(signals: SignalStore, split: str, by: str) -> IntArray:
    """Return each item's label, or the model's prediction; -1 for none."""
    if by == "label":
        return signals.dataset.labels(split).class_indices
    if uses_stand_in(signals.dataset, split) or signals.lookup(OUTPUTS, split) is None:
        return np.full(len(signals.dataset.split(split)), -1)
    return signals.get(OUTPUTS, split).predicted


def remember(signals: SignalStore, store: Store) -> None:
    """Store what the classes are now, unless they have been edited since `signals` was opened."""
    examples = examples_of(signals)
    if examples != store.fact(EXAMPLES):
        with store.transaction():
            if class_log.edits(store) == list(signals.dataset.class_edits):
                store.set_fact(EXAMPLES, examples)


def examples_of(signals: SignalStore) -> dict[str, Any]:
    """Return the classes, with the fingerprints of some items that have or are given each."""
    classes, examples = signals.dataset.classes, dict[str, Any]()
    for by in ("label", "prediction") if classes else ():
        for split in signals.dataset.split_names:
            claimed = _claimed(signals, split, by)
            fingerprints = signals.dataset.split(split).fingerprints
            for rows in class_members(claimed):
                chosen = fingerprints[rows[:: 1 + len(rows) // MOST_EXAMPLES]].tolist()
                examples.setdefault(classes[claimed[rows[0]]], [split, by, chosen])
    return {"classes": classes, "examples": examples}


def _moves(signals: SignalStore, store: Store) -> dict[str, str]:
    """Map each remembered class that has another name now to that name."""
    classes, then = signals.dataset.classes, store.fact(EXAMPLES, {"classes": [], "examples": {}})
    before, same = then["classes"], positions(then["classes"], classes)
    left, moves = [name for name in before if name not in same], dict[str, str]()
    claims = {
        (split, by): _claimed(signals, split, by)
        for split, by in {(split, by) for split, by, _ in then["examples"].values()}
        if split in signals.dataset.split_names
        and (by == "label" or left)  # a new model renames nothing
    }
    emptied = []
    for name, (split, by, fingerprints) in then["examples"].items():
        if (split, by) not in claims:
            continue
        rows = signals.dataset.split(split).rows_of(np.array(fingerprints, np.int64))
        now = claims[split, by][rows[rows >= 0]]
        if not (counts := Counter(now[now >= 0].tolist())):
            emptied.append(name)
            continue
        ((commonest, count),) = counts.most_common(1)
        if commonest == same.get(name):
            continue
        # A class that is still there must have moved whole, or corrections would pass for that.
        share, enough = count / counts.total(), counts.total() >= FEWEST_EXAMPLES
        moved_whole = share >= 0.9 and bool(enough or left)
        if moved_whole or (name not in same and share > 0.5):
            moves[name] = classes[commonest]
    # A class whose items have all gone must not lend its verdicts to one that takes its name.
    moves |= {name: f"{name} (removed)" for name in emptied if name in moves.values()}
    accounted_for = {*before, *moves.values()}
    came = [name for name in classes if name not in accounted_for]
    for name in (name for name in left if name not in moves):
        in_its_place = classes[before.index(name)] if len(before) == len(classes) else None
        if in_its_place in came:
            moves[name] = str(in_its_place)
        elif len(left) == len(came) == 1:
            moves[name] = came[0]
    return moves


def _at_stake(signals: SignalStore, store: Store) -> tuple[pd.Series, dict[str, str]]:
    """Count by class the verdicts that nobody has decided on, and return the likely renaming."""
    classes, none = signals.dataset.classes, (pd.Series(dtype=int), dict[str, str]())
    if not classes or class_log.edits(store) != list(signals.dataset.class_edits):
        return none  # or edited meanwhile, during a scan
    moves, renamings = _moves(signals, store), _renamings(store)
    stored = [
        name for (name,) in store.rows("SELECT DISTINCT value FROM verdicts WHERE kind = 'class'")
    ]
    if not moves and not renamings and len(positions(stored, classes)) == len(stored):
        return none
    log = pd.concat(
        [store.verdicts(name).assign(split=name) for name in signals.dataset.split_names]
    )
    log = log.drop_duplicates(["split", "input_hash", "item_id", "annotator"], keep="last")
    log = log[log["kind"] == "class"].reset_index()
    names, let_go = log["value"], pd.Series(False, log.index)
    for renaming in renamings:
        let_go |= _covers(renaming, log["at"]) & names.isin(renaming["let_go"])
        names = _renamed(names, log["at"], renaming)
    gone = ~names.isin(positions(names.unique(), classes)) & ~let_go
    return names[gone | names.isin(moves)].value_counts(), moves


def question_about(signals: SignalStore, store: Store) -> UndecidedError | None:
    """Return the question to put to the engineer, if verdicts name a class that has changed."""
    counts, moves = _at_stake(signals, store)
    if counts.empty:
        return None
    named = ", ".join(f'"{name}"' for name in counts.index[:8])
    text = f"The change to the classes detaches {counts.sum():,} verdict(s), which name {named}. "
    if keepable := [name for name in counts.index if moves.get(name) in signals.dataset.classes]:
        pairs = ", ".join(f'"{name}" as "{moves[name]}"' for name in sorted(keepable)[:8])
        text += f"{counts[keepable].sum():,} of them can be kept: {pairs}."
    else:
        text += "They come back if `classes` lists theirs. To rename classes, do one at a time."
    if any(name in signals.dataset.classes for name in counts.index):
        text += " Otherwise, those whose class is still listed stay as they are."
    return UndecidedError(text, int(counts.sum()), int(counts[keepable].sum()))


def decide(signals: SignalStore, store: Store, decision: Decision) -> None:
    """Rename the classes in the verdicts so far; or let those go whose name no longer holds."""
    counts, moves = _at_stake(signals, store)
    if not counts.empty:
        renaming: dict[str, Any] = {"at": time.time(), "names": moves, "let_go": []}
        if decision == "detach":
            # A name that is still in use is not known to have changed its meaning.
            renaming |= {"names": {}, "let_go": list(counts.index)}
        store.set_fact(RENAMINGS, [*store.fact(RENAMINGS, []), renaming])
    remember(signals, store)
