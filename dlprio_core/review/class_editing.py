"""Adding, renaming and merging classes, and undoing that."""

from collections.abc import Callable, Sequence

from dlprio_core.core.answers import SPECIAL_KINDS
from dlprio_core.core.class_map import ClassEdit
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.data.classes import spelling
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.limits import MOST_CLASSES
from dlprio_core.review.batches.leases import end_every_batch
from dlprio_core.review.changes import class_log, renaming
from dlprio_core.review.storage.store import DECIDED, Store, new_uid
from dlprio_core.signals.opening import with_class_edits
from dlprio_core.signals.store import SignalStore

LONGEST_NAME = 200


def checked_name(dataset: Dataset, name: object) -> str:
    """Return a name for a new class, without the space around it."""
    if not dataset.task.gives_class_logits:
        raise DlprioError(f"This task is {dataset.task.title}, which has no classes to edit.")
    if not isinstance(name, str) or not name.strip():
        raise DlprioError(f"A class needs a name, as text. {name!r} is none.")
    name = name.strip()
    if name in dataset.classes:
        return name
    if len(name) > LONGEST_NAME or len(name.splitlines()) > 1:
        raise DlprioError(f"A class's name is one line of at most {LONGEST_NAME} characters.")
    if spelling(name) in SPECIAL_KINDS:
        raise DlprioError(f'"{name}" is an answer of its own, and so cannot name a class.')
    return name


def _checked(dataset: Dataset, names: Sequence[str], into: object) -> ClassEdit:
    into, classes = checked_name(dataset, into), dataset.classes
    for name in names:
        if name not in classes:
            hint = did_you_mean(name, classes) if isinstance(name, str) else " Give it as text."
            raise DlprioError(f'"{name}" is not one of the {len(classes)} classes.{hint}')
    if not names and into in classes:
        raise DlprioError(f'There is a class "{into}" already.')
    members = tuple(dict.fromkeys([*names, *([into] if into in classes else [])]))
    if members == (into,):
        raise DlprioError(f'"{into}" has that name already.')
    for other in classes:
        if other not in members and spelling(other) == spelling(into):
            raise DlprioError(
                f'"{into}" would be read as the class "{other}". Choose another name.'
            )
    for earlier in {name for edit in dataset.class_edits for name in edit.names} - set(classes):
        if spelling(earlier) == spelling(into) and dataset.now_called(earlier) not in members:
            raise DlprioError(
                f'"{earlier}" became "{dataset.now_called(earlier)}", and sources and open batches '
                "may still use it so. Choose another name, or undo that change."
            )
    if len(members) == len(classes) > 1:
        raise DlprioError("That would leave only one class.")
    if not names and len(classes) >= MOST_CLASSES:
        raise DlprioError(f"A project has at most {MOST_CLASSES:,} classes.")
    return ClassEdit(members, into)


def _change(
    signals: SignalStore, store: Store, edits: Sequence[ClassEdit], log: Callable[[], object]
) -> None:
    """Log a change that leads to these edits, so that it never passes for a source's doing."""
    examples = renaming.examples_of(with_class_edits(signals, edits))
    with store.transaction():
        if class_log.edits(store) != list(signals.dataset.class_edits):
            raise DlprioError("The classes have just been changed. Look at them, and try again.")
        log()
        if max(edits, signals.dataset.class_edits, key=len)[-1].names:  # not just an addition
            end_every_batch(store, "reclassing")
        store.set_fact(renaming.EXAMPLES, examples)
        store.set_fact(DECIDED, new_uid())


def _apply(signals: SignalStore, store: Store, edit: ClassEdit, by: str) -> None:
    edits = [*signals.dataset.class_edits, edit]
    _change(signals, store, edits, lambda: class_log.append(store, edit, by))


def add(signals: SignalStore, store: Store, name: str, by: str) -> None:
    _apply(signals, store, _checked(signals.dataset, (), name), by)


def merge(signals: SignalStore, store: Store, names: Sequence[str], into: str, by: str) -> None:
    """Make one class of these, which may be one of them, another class, or a new name."""
    if isinstance(names, str) or not len(names):
        raise DlprioError('Give the classes to merge as a list, such as ["a", "b"].')
    _apply(signals, store, _checked(signals.dataset, list(names), into), by)


def _check_undoable(before: Dataset, edit: ClassEdit) -> None:
    """Refuse unless the project without the edit has its old classes, and lacks its new one."""
    names, into = edit
    stays = into not in names and into in before.classes
    in_source = into not in names and any(into in split.label_names for split in before.splits)
    if stays and not in_source and into in before.settings.classes:
        raise DlprioError(
            f'"{into}" would stay a class, since the setting `classes` lists it. Remove it there '
            "first; or, if it came with a round that you adopted, go back to the earlier model."
        )
    if stays or in_source or not set(names) <= set(before.classes):
        raise DlprioError("Your source has taken this change over, so it can no longer be undone.")


def undo(signals: SignalStore, store: Store, by: str, uid: str = "") -> class_log.LoggedEdit:
    """Undo the latest edit that stands. With a `uid`, only if that is the one."""
    if not (standing := class_log.standing(store)):
        raise DlprioError("There is no change to the classes to undo.")
    if uid and standing[-1].uid != uid:
        raise DlprioError("The classes have just been changed. Look at them, and try again.")
    earlier = signals.dataset.class_edits[:-1]
    _check_undoable(with_class_edits(signals, earlier).dataset, standing[-1].edit)
    _change(signals, store, earlier, lambda: store.undo(standing[-1].uid, by))
    return standing[-1]
