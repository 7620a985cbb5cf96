"""Changes that would detach verdicts: asking about them, and acting on the answer."""

from dlprio_core.errors import UndecidedError
from dlprio_core.review import renaming, rosters
from dlprio_core.review.ledger import Ledger
from dlprio_core.review.store import Store, new_uid
from dlprio_core.settings import SPLITS
from dlprio_core.signals.workspace import Workspace

DECIDED = "decided"
"""The store's fact that changes with every decision, so that other processes notice."""


def check_sweeping(workspace: Workspace, store: Store) -> None:
    """Stop if the sources' or the classes' present state must not take effect unasked."""
    for name in workspace.split_names:
        _ = workspace.split(name).roster
    if doubt := renaming.doubt_about(workspace, store):
        raise doubt
    store.set_fact(renaming.CLASSES, workspace.classes)


def open_question(workspace: Workspace, store: Store) -> UndecidedError | None:
    """Return the first question about detached verdicts that nobody has answered."""
    try:
        for name in workspace.split_names:
            split = workspace.split(name)
            if doubt := rosters.doubt_about(store, split, split.roster):
                return doubt
    except UndecidedError as doubt:
        return doubt
    return renaming.doubt_about(workspace, store)


def notice(split: str, count: int) -> str:
    if not count:
        return ""
    return (
        f"{count:,} verdicts on {split} are left out: their item or class has gone. "
        "`dlprio export --format verdicts` lists them."
    )


def notices(workspace: Workspace, store: Store) -> list[str]:
    """Say how many verdicts are detached in each split, or belong to one that has gone."""
    found = []
    for name in SPLITS:
        present = name in workspace.split_names
        left_out = Ledger.read(workspace, store, name).detached if present else store.verdicts(name)
        found.append(notice(name, len(left_out)))
    return list(filter(None, found))


def decide(workspace: Workspace, store: Store, decision: rosters.Decision) -> None:
    """Answer every open question. Verdicts that are let go count again if their item returns."""
    for name in workspace.split_names:
        split = workspace.split(name)
        split.roster = rosters.follow(store, split, decision)
    renaming.decide(workspace, store, decision)
    store.set_fact(DECIDED, new_uid())
