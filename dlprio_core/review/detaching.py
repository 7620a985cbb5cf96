"""Changes that would detach verdicts: asking about them, and acting on the answer."""

from dlprio_core.core.errors import UndecidedError
from dlprio_core.core.settings import SPLITS
from dlprio_core.review.changes import renaming, rosters
from dlprio_core.review.storage.store import DECIDED, Store, new_uid
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.store import SignalStore


def _questions(signals: SignalStore, store: Store) -> tuple[list[UndecidedError], bool]:
    """List the open questions, and say whether one of them stops the change from taking effect.

    The classes are asked about only once it is known which item is which.
    """
    found: list[UndecidedError | None] = []
    sweeping = False
    for split in signals.dataset.splits:
        try:
            found.append(rosters.question_about(store, split, split.roster))
        except UndecidedError as question:
            found.append(question)
            sweeping = True
    if not sweeping and (renamed := renaming.question_about(signals, store)):
        found.append(renamed)
        sweeping = True
    return list(filter(None, found)), sweeping


def _as_one(questions: list[UndecidedError]) -> UndecidedError:
    """Put questions together, since one decision answers them all."""
    return UndecidedError(
        " ".join(question.finding for question in questions),
        sum(question.verdicts for question in questions),
        sum(question.keepable for question in questions),
    )


def check_sweeping(signals: SignalStore, store: Store) -> None:
    """Stop if the sources' or the classes' present state must not take effect unasked."""
    questions, sweeping = _questions(signals, store)
    if sweeping:
        raise _as_one(questions)
    renaming.remember(signals, store)


def open_question(signals: SignalStore, store: Store) -> UndecidedError | None:
    """Return what nobody has yet decided about detached verdicts."""
    questions, _ = _questions(signals, store)
    return _as_one(questions) if questions else None


def notice(split: str, count: int) -> str:
    if not count:
        return ""
    return (
        f"{count:,} verdict(s) on {split} are left out: their item has gone or is set aside, or "
        "their class has gone. The export of the verdicts (--format verdicts) lists them."
    )


def notices(signals: SignalStore, store: Store) -> list[str]:
    """Say how many verdicts are detached in each split, or belong to one that has gone."""
    found = []
    for name in SPLITS:
        if name in signals.dataset.split_names:
            left_out = SplitVerdicts.read(signals.dataset, store, name).detached
        else:
            left_out = store.verdicts(name)
        found.append(notice(name, len(left_out)))
    return list(filter(None, found))


def decide(signals: SignalStore, store: Store, decision: rosters.Decision) -> None:
    """Answer the open question. Verdicts that are let go count again if their item returns."""
    splits = signals.dataset.splits
    try:
        _ = [split.roster for split in splits]
        renaming.decide(signals, store, decision)
    except UndecidedError:
        pass  # nobody has been asked about the classes yet
    for split in splits:
        split.roster = rosters.follow(store, split, decision)
    store.set_fact(DECIDED, new_uid())
