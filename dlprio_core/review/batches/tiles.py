"""What the review grid shows: a batch's tiles."""

from typing import Any

import pandas as pd

from dlprio_core.core.answers import Said
from dlprio_core.review.batches import choices
from dlprio_core.review.batches.source import BatchSource, Manner
from dlprio_core.review.displays import displays
from dlprio_core.review.storage.store import Batch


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


def _note_actions(notes: pd.DataFrame, items: pd.DataFrame, batch: Batch) -> list[Any]:
    """List the notes that were written in this batch, each with the text that it replaced."""
    notes = notes[notes["annotator"] == batch.annotator]
    notes = notes.assign(before=notes.groupby("row")["text"].shift(fill_value=""))
    position_of = dict(zip(items["row"].tolist(), items.index.tolist(), strict=True))
    return [
        {"uid": n.uid, "own": True, "entries": [], "noted": position_of[n.row], "before": n.before}
        for n in notes[(notes["batch"] == batch.uid) & notes["row"].isin(position_of)].itertuples()
    ]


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
    outputs = source.outputs() if source.has_predictions else None
    likely = choices.likeliest(dataset, None if batch.blind else outputs, rows)
    shown = zip(
        displays(dataset, batch.split, rows), source.extras(rows, batch), likely, strict=True
    )
    rulings = verdicts.opinions[verdicts.opinions["ruling"]].drop_duplicates("row", keep="last")
    overruled = set(rulings["row"][rulings["annotator"] != batch.annotator]) if revisit else set()
    actions = _actions(own, items, batch) + _note_actions(notes, items, batch)
    turns = dict(store.rows("SELECT uid, seq FROM actions WHERE annotator = ?", batch.annotator))
    return choices.grid_facts(dataset, store, batch.split, outputs) | {
        "uid": batch.uid,
        "queue": batch.queue,
        "manner": source.manner._asdict(),
        "stored": stored,
        "revision": revision,
        "actions": sorted(actions, key=lambda action: turns[action["uid"]]),
        "blind": bool(batch.blind),
        "revisit": revisit,
        "items": [
            {"position": item.Index, "note": note_of.get(item.row, ""), **display, **extras}
            | {"likely": classes, "overruled": item.row in overruled}
            | said_of(item, batch, source.manner)
            for item, (display, extras, classes) in zip(items.itertuples(), shown, strict=True)
        ],
    }
