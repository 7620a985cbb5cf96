"""Verdicts whose class has gone, and the class that has taken its place."""

from collections.abc import Sequence

import pandas as pd

from dlprio_core.data.labels import positions
from dlprio_core.errors import UndecidedError
from dlprio_core.review.rosters import Decision
from dlprio_core.review.store import Store
from dlprio_core.signals.workspace import Workspace

CLASSES, RENAMED = "classes", "renamed"
"""The store's facts: the class list when it last held every verdict; and for each class that has
gone since, its new name, or None if its verdicts were let go."""


def class_positions(store: Store, names: Sequence[str], classes: list[str]) -> dict[str, int]:
    """Find each stored class name among today's classes, through any renaming."""
    found, renamed = positions(names, classes), store.fact(RENAMED, {})
    later = {name: renamed[name] for name in names if name not in found and renamed.get(name)}
    targets = positions(later.values(), classes)
    return found | {name: targets[new] for name, new in later.items() if new in targets}


def _lost(workspace: Workspace, store: Store) -> pd.Series:
    """Count the verdicts for each class that has gone, and that nobody has decided on."""
    stored = store.rows("SELECT DISTINCT value FROM verdicts WHERE kind = 'class'")
    names = [name for (name,) in stored]
    known, renamed = class_positions(store, names, workspace.classes), store.fact(RENAMED, {})
    gone = [name for name in names if name not in known and renamed.get(name, "") is not None]
    if not gone or not workspace.classes:
        return pd.Series(dtype=int)
    log = pd.concat([store.verdicts(name).assign(split=name) for name in workspace.split_names])
    log = log.drop_duplicates(["split", "input_hash", "item_id", "annotator"], keep="last")
    return log["value"][(log["kind"] == "class") & log["value"].isin(gone)].value_counts()


def _new_names(workspace: Workspace, store: Store, gone: Sequence[str]) -> dict[str, str]:
    """Name each lost class's successor: the label that its items have now, else its place's."""
    classes, before = workspace.classes, store.fact(CLASSES, [])
    renamed, found = store.fact(RENAMED, {}), dict[str, str]()
    left = [name for name in before if name not in classes]
    came = [name for name in classes if name not in before]
    for name in gone:
        last = renamed.get(name) or name
        for split in workspace.split_names:
            labels = workspace.labels(split)[workspace.split(split).roster.once_labelled(last)]
            shares = pd.Series(labels[labels >= 0]).value_counts(normalize=True)
            if len(shares) and shares.iloc[0] > 0.5:
                found.setdefault(name, classes[shares.index[0]])
        if last in left and len(left) == len(came) == 1:
            found.setdefault(name, came[0])
        elif last in left and len(before) == len(classes) and classes[before.index(last)] in came:
            found.setdefault(name, classes[before.index(last)])
    return found


def doubt_about(workspace: Workspace, store: Store) -> UndecidedError | None:
    """Return the question to put to the engineer, if verdicts name a class that has gone."""
    if (lost := _lost(workspace, store)).empty:
        return None
    new = _new_names(workspace, store, list(lost.index))
    gone = ", ".join(f'"{name}"' for name in lost.index[:8])
    text = f"The change to the classes detaches {lost.sum():,} verdict(s), which name {gone}. "
    if new:
        moves = ", ".join(f'"{old}" as "{name}"' for old, name in list(new.items())[:8])
        text += f"{lost[list(new)].sum():,} of them can be kept: {moves}."
    else:
        text += "To keep them, put the class back, or rename one class at a time."
    return UndecidedError(text, int(lost.sum()), int(lost[list(new)].sum()))


def decide(workspace: Workspace, store: Store, decision: Decision) -> None:
    gone = list(_lost(workspace, store).index)
    new = _new_names(workspace, store, gone) if decision == "keep" else dict.fromkeys(gone)
    store.set_fact(RENAMED, store.fact(RENAMED, {}) | new)
