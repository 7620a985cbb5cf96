"""Which queues a project has. Everything else asks here."""

from dlprio_core.core.queue_kinds import FAILURES, FAULTS, LABELS, QUEUE_KINDS, SEARCHES, QueueKind
from dlprio_core.data.dataset import Dataset
from dlprio_core.ranking.registry import queues_of
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.crowd import CROWD
from dlprio_core.signals.outputs import OUTPUTS, teacher_of, uses_stand_in
from dlprio_core.signals.store import SignalStore


def _names_classes(dataset: Dataset) -> bool:
    """Return whether a model, a source or an engineer has given classes. No model runs."""
    in_sources = any(split.has_labels or split.classes for split in dataset.splits)
    return in_sources or len(dataset.class_edits) > 1 or not uses_stand_in(dataset, "pool")


def queue_obstacle(dataset: Dataset, kind: QueueKind, split: str) -> str | None:
    """Return why the project cannot have this queue over this split, as a sentence."""
    if split not in kind.splits:
        allowed = " or ".join(f'"{name}"' for name in kind.splits)
        return f'The {kind.name} queue searches {allowed}, not "{split}".'
    if kind not in (offered := queues_of(dataset.task)):
        names = " and ".join(other.name for other in offered)
        return f"This task is {dataset.task.title}, so it has only the {names} queue."
    if split not in dataset.split_names:
        return f"This project has no {split} split. Set {split}.source."
    if not kind.find and not (dataset.settings.classes or _names_classes(dataset)):
        return "Labelling needs the names of the classes. Give them in `classes` (--classes)."
    if kind.serves_labelled and not dataset.split(split).has_labels:
        return f"The {split} split has no labels, so it can have no {kind.name}."
    if not (kind.judges_model and uses_stand_in(dataset, split)):
        return None
    if dataset.task.without_model(0) is not None:
        return f"The {split} split can have no {kind.name}: there is no model, and no predictions."
    if not teacher_of(dataset, split):
        return (
            f"The {split} split can have no {kind.name}: there is no model, and there are no "
            "labels to train a stand-in on. Label some items first, then train and adopt a model."
        )
    return None


def is_labelling(dataset: Dataset, store: Store) -> bool:
    """Return whether the labels queue has been used, or is all that the pool can have."""
    if queue_obstacle(dataset, LABELS, "pool"):
        return False
    return bool(store.batches(LABELS.name, "pool")) or first_queue(dataset, "pool") == LABELS


def is_predicted_by_head(signals: SignalStore, store: Store, split: str) -> bool:
    """Return whether the split's predictions are the head's: it has no model, and a head can learn.

    A stand-in stays while its failures are the ones under review.
    """
    dataset = signals.dataset
    if split != "pool" or not uses_stand_in(dataset, split):
        return False
    has_verdicts = bool(store.rows("SELECT 1 FROM verdicts WHERE split = 'pool' LIMIT 1"))
    can_learn = has_verdicts and not queue_obstacle(dataset, LABELS, split)
    by_head = can_learn and not store.batches(FAILURES.name, split)
    is_wanted = by_head or is_labelling(dataset, store)
    return is_wanted and signals.lookup(CROWD, split, compute=True) is not None


def searchable_splits(dataset: Dataset, kind: QueueKind) -> list[str]:
    """Return the splits over which the project can have this queue, the usual one first."""
    return [split for split in kind.splits if not queue_obstacle(dataset, kind, split)]


def queues_in_use(signals: SignalStore, store: Store) -> list[tuple[QueueKind, str]]:
    """Return the searches that can be ranked, each with its split.

    One over another split than its usual one counts once it has a batch, or if it is the only one.
    """
    found: list[tuple[QueueKind, str]] = []
    for kind in SEARCHES.values():
        for split in searchable_splits(signals.dataset, kind):
            wanted = split == kind.splits[0] or not found or store.batches(kind.name, split)
            if wanted and not signals.obstacle(OUTPUTS, split):
                found.append((kind, split))
    return found


def first_queue(dataset: Dataset, split: str | None = None) -> QueueKind:
    """Return the queue to offer first, over any split or this one. It may have an obstacle."""
    for kind in QUEUE_KINDS.values():
        if not queue_obstacle(dataset, kind, split or kind.splits[0]):
            return kind
    return FAULTS if "train" in dataset.split_names else LABELS
