"""Signs that a project is set up wrongly, to be shown before anyone reviews."""

from collections.abc import Callable

import numpy as np

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.plugins import ListSlot, Slot
from dlprio_core.core.queue_kinds import LABELS
from dlprio_core.insights import pixels
from dlprio_core.review.queues.availability import queue_obstacle
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.preview import PREVIEW, Preview
from dlprio_core.signals.space import SPACE, origin
from dlprio_core.signals.store import SignalStore

FEWEST_LABELS = 20


Check = Callable[[SignalStore, str], str | None]
"""Returns a warning about one split, if there is cause for one."""
CHECKS_SLOT = ListSlot[Check]("checks", "CHECKS")
FIT_SLOT = Slot[Check]("checks", "DESCRIBE_FIT")
"""Says how well the model fits a split's labels, for a task that is not judged by accuracy."""


def outputs_so_far(signals: SignalStore, split: str) -> tuple[IntArray, Labels]:
    """Return rows and their predictions: all after a scan, a sample before it, or none."""
    dataset = signals.dataset
    if outputs := signals.lookup(OUTPUTS, split):
        rows = np.flatnonzero(outputs.sound)
        return rows, outputs.predictions.take(rows)
    if preview := signals.lookup(PREVIEW, split):
        scores = dataset.regrouped(dataset.in_class_order(preview.scores))
        return preview.rows, dataset.task.predictions(scores, dataset.classes)
    return np.zeros(0, np.int64), dataset.labels(split).parse([])


def labelled_predictions(signals: SignalStore, split: str) -> tuple[Labels, Labels]:
    """Return the given labels and the predictions of the items that have both so far."""
    rows, predicted = outputs_so_far(signals, split)
    given = signals.dataset.labels(split).take(rows)
    both = np.flatnonzero(given.present & predicted.present)
    return given.take(both), predicted.take(both)


def set_aside(signals: SignalStore, split: str) -> list[tuple[str, str]]:
    """Return the items that no queue serves, each with the cause."""
    data, outputs = signals.dataset.split(split), signals.lookup(OUTPUTS, split)
    broken = data.ids[~outputs.sound] if outputs else []
    return data.set_aside + [(item, "its outputs hold NaN or infinity") for item in broken]


def device_notice(signals: SignalStore) -> str:
    """Return why the model was kept off the GPU when it was first tried; mostly nothing."""
    preview = first_preview(signals)
    return preview.notice if preview else ""


def first_preview(signals: SignalStore) -> Preview | None:
    """Return what the model made of a few items, from the first split that it was tried on."""
    previews = (signals.lookup(PREVIEW, split) for split in signals.dataset.split_names)
    return next(filter(None, previews), None)


def model_notes(signals: SignalStore) -> list[str]:
    """Return what was found out about how to call the model."""
    preview = first_preview(signals)
    return list(preview.notes) if preview else []


def embedder_notice(signals: SignalStore) -> str:
    """Return why the default embedder is not in use, and what serves instead; mostly nothing."""
    for split in signals.dataset.split_names:
        if not EMBEDDINGS.obstacle(signals, split) and (why := signals.obstacle(EMBEDDINGS, split)):
            is_sketched = origin(signals, split) == "sketch"
            instead = "rough summaries of the inputs" if is_sketched else "the model's features"
            return (
                f"There are no embeddings, since {why}. Until a scan loads it, {instead} serve "
                "instead, and the queues may be weaker."
            )
    return ""


def notices_for(signals: SignalStore, split: str) -> list[str]:
    """Return what a person should know about how the split was read."""
    return [*signals.dataset.split(split).notices, *pixels.notices(signals.dataset, split)]


def warnings_for(signals: SignalStore) -> list[str]:
    """Return every sign that the project is set up wrongly, each as a sentence or two."""
    dataset, preview = signals.dataset, first_preview(signals)
    found = list(preview.warnings) if preview else []
    for split in dataset.split_names:
        if aside := set_aside(signals, split):
            named = "; ".join(f'"{item_id}" ({cause})' for item_id, cause in aside[:5])
            more = f"; and {len(aside) - 5:,} more" if len(aside) > 5 else ""
            found.append(f"{split}: {len(aside):,} set aside: {named}{more}.")
        no_labelling = queue_obstacle(dataset, LABELS, split) or signals.obstacle(SPACE, split)
        if no_labelling and (reason := signals.obstacle(OUTPUTS, split)):
            unnamed = split == "pool" and not dataset.classes and dataset.task.gives_class_logits
            hint = " To label it, give the class names in `classes` (--classes)." if unnamed else ""
            found.append(f"{split} cannot be ranked: {reason}.{hint}")
        found += pixels.warnings(dataset, split)
        checks = CHECKS_SLOT.parts(dataset.task.plugin)
        found += filter(None, (check(signals, split) for check in checks))
    return found
