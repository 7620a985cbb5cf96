"""What the review grid shows: a batch's tiles."""

from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.answers import Said
from dlprio_core.review.batches.source import BatchSource, Manner
from dlprio_core.review.displays import displays
from dlprio_core.review.storage.store import Batch


def pinned_classes(classes: list[str], chosen: list[str], common: list[str]) -> list[str | None]:
    """Return the class on each of the keys 0 to 9: the class of that name, else a pinned one.

    Without a choice, a small class list keeps its order, and a large one lends its commonest.
    """
    keys: list[str | None] = [str(d) if str(d) in classes else None for d in range(10)]
    candidates = [*chosen, *(classes if len(classes) <= 10 else common)]
    waiting = [name for name in dict.fromkeys(candidates) if name in classes and name not in keys]
    for digit in range(10):
        if keys[digit] is None and waiting:
            keys[digit] = waiting.pop(0)
    return keys


def _actions(own: pd.DataFrame, items: pd.DataFrame, batch: Batch) -> list[Any]:
    """List the annotator's standing actions on these items. Only this batch's can be undone."""
    position_of = dict(zip(items["row"].tolist(), items.index.tolist(), strict=True))
    actions: dict[str, dict[str, Any]] = {}
    for verdict in own[own["row"].isin(position_of)].itertuples():
        here = verdict.batch == batch.uid
        action = actions.setdefault(verdict.uid, {"uid": verdict.uid, "own": here, "entries": []})
        entry = {"position": position_of[verdict.row], "kind": verdict.kind, "value": verdict.value}
        action["entries"].append(entry)
    return list(actions.values())


def said_of(item: Any, batch: Batch, manner: Manner) -> dict[str, Any]:
    """Return what the label and the model say of an item. A blind batch keeps only the label."""
    model = {"predicted": item.predicted, "suggested": item.suggested, "reason": item.reason}
    model = dict.fromkeys(model) if batch.blind else model
    labelled = item.label is not None and manner.claims_label
    return {"claim": item.label if labelled else model["predicted"], "label": item.label, **model}


def _pinned(source: BatchSource) -> list[str | None]:
    """Return the same keys for every batch, so that none changes its meaning under the fingers."""
    classes = source.dataset.classes
    counts = np.zeros(len(classes), np.int64)
    if source.has_predictions:
        predicted = source.outputs().predicted[source.outputs().sound]
        counts = np.bincount(predicted[predicted >= 0], None, len(classes))
    common = [classes[index] for index in np.argsort(-counts, kind="stable")[:10]]
    return pinned_classes(classes, source.dataset.settings.review.pinned, common)


def batch_view(source: BatchSource, batch: Batch, revisit: bool = False) -> dict[str, Any]:
    """Return all that the grid needs to show a batch and resume it: no scores, no others' answers.

    To `revisit` it is to see only the items that the annotator has answered.
    """
    dataset, store = source.dataset, source.store
    # Read first: the grid replays those of its own events that this list lacks.
    stored, revision = store.action_uids(batch.uid), store.revision()
    # Read once: an answer that arrived between two readings would pass for somebody else's.
    verdicts = source.verdicts()
    items = source.as_they_stand(batch, verdicts)
    log, split = verdicts.log, verdicts.split
    own = log[(log["annotator"] == batch.annotator) & (log["said"] != Said.NOTHING)]
    own = source.own_answers(own, batch, revisit)
    answered = items["row"].isin(own["row"])
    items = items[answered if revisit else answered | ~items["settled"]]
    notes = store.notes(batch.split)
    notes = notes.assign(row=split.locate(notes["item_id"], notes["input_hash"]))
    note_of = source.notes(notes.drop_duplicates(["row", "annotator"], keep="last"), batch)
    rows = items["row"].tolist()
    shown = zip(displays(dataset, batch.split, rows), source.extras(rows, batch), strict=True)
    return {
        "uid": batch.uid,
        "queue": batch.queue,
        "manner": source.manner._asdict(),
        "split": batch.split,
        "modality": split.modality,
        "task": dataset.task.name,
        "answer_kind": dataset.task.answer_kind,
        "specials": [special.value for special in dataset.task.specials],
        "side": split.side,
        "classes": dataset.classes,
        "pinned": _pinned(source),
        "stored": stored,
        "revision": revision,
        "actions": _actions(own, items, batch),
        "blind": bool(batch.blind),
        "revisit": revisit,
        "guidelines": dataset.settings.team.guidelines,
        "items": [
            {"position": item.Index, "note": note_of.get(item.row, ""), **display, **extras}
            | said_of(item, batch, source.manner)
            for item, (display, extras) in zip(items.itertuples(), shown, strict=True)
        ],
    }
