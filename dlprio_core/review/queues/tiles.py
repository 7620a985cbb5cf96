"""What the review grid shows: a batch's tiles, and one item's nearest neighbours."""

from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import unit_rows
from dlprio_core.monitors.boxes import MONITOR_VERDICTS
from dlprio_core.ranking.contract import NO_ANSWER
from dlprio_core.review.claims import given_names
from dlprio_core.review.displays import looks
from dlprio_core.review.findings import is_dropped
from dlprio_core.review.queues.adjudication import Adjudication
from dlprio_core.review.queues.ranked import Desk
from dlprio_core.review.storage.store import Batch
from dlprio_core.review.verdicts import Ledger
from dlprio_core.traces.generated_tests import Finds

NEIGHBOURS = 5
MOST_CANDIDATES = 20_000
Source = Desk | Finds | Adjudication


def pinned_classes(classes: list[str], chosen: list[str], common: list[str]) -> list[str | None]:
    """The class on each of the keys 0 to 9: the class of that name, else a pinned one.

    Without a choice, a small class list keeps its order, and a large one lends its commonest.
    """
    keys: list[str | None] = [str(d) if str(d) in classes else None for d in range(10)]
    candidates = [*chosen, *(classes if len(classes) <= 10 else common)]
    waiting = [name for name in dict.fromkeys(candidates) if name in classes and name not in keys]
    for digit in range(10):
        if keys[digit] is None and waiting:
            keys[digit] = waiting.pop(0)
    return keys


def _actions(own: pd.DataFrame, items: pd.DataFrame, batch: Batch, classes: list[str]) -> list[Any]:
    """The annotator's standing actions on these items. Only those of this batch can be undone."""
    position_of = dict(zip(items["row"].tolist(), items.index.tolist(), strict=True))
    actions: dict[str, dict[str, Any]] = {}
    for verdict in own[own["row"].isin(position_of)].itertuples():
        here = verdict.batch == batch.uid
        action = actions.setdefault(verdict.uid, {"uid": verdict.uid, "own": here, "entries": []})
        value = classes[verdict.code] if verdict.kind == "class" else verdict.value
        entry = {"position": position_of[verdict.row], "kind": verdict.kind, "value": value}
        action["entries"].append(entry)
    return list(actions.values())


def _notes(source: Source, ledger: Ledger, batch: Batch) -> dict[int, str]:
    """A note can give an answer away, so only an adjudicator sees those of others."""
    notes = source.store.notes(batch.split)
    notes = notes.assign(row=ledger.split.locate(notes["item_id"], notes["input_hash"]))
    latest = notes.drop_duplicates(["row", "annotator"], keep="last")
    if isinstance(source, Adjudication):
        latest = latest[latest["text"] != ""]
        signed = latest["annotator"] + ": " + latest["text"]
        return dict(signed.groupby(latest["row"]).agg("; ".join))
    own = latest[latest["annotator"] == batch.annotator]
    return dict(zip(own["row"].tolist(), own["text"], strict=True))


def said_of(item: Any, batch: Batch) -> dict[str, Any]:
    """What the label and the model say of an item. A blind batch keeps only the label."""
    model = {"predicted": item.predicted, "suggested": item.suggested, "reason": item.reason}
    model = dict.fromkeys(model) if batch.blind else model
    labelled = item.label is not None and batch.queue != "failures"
    return {"claim": item.label if labelled else model["predicted"], "label": item.label, **model}


def batch_view(desk: Source, batch: Batch, revisit: bool = False) -> dict[str, Any]:
    """All that the grid needs to show a batch and to resume it: no scores, nobody else's answers.

    To `revisit` it is to see only the items that the annotator has answered.
    """
    workspace, classes = desk.workspace, desk.workspace.classes
    # Read first: the grid replays those of its own events that this list lacks.
    stored, revision = desk.store.action_uids(batch.uid), desk.store.revision()
    ledger = desk.ledger()
    own = ledger.log[(ledger.log["annotator"] == batch.annotator) & (ledger.log["code"] != -1)]
    if isinstance(desk, Adjudication):
        items = desk.as_they_stand(batch)
        own = own[own["ruling"] | (revisit & (own["batch"] == batch.uid))]
        settled = items["settled"].to_numpy()
    else:
        items = desk.items(batch)
        settled = ledger.answers[items["row"].to_numpy()] != NO_ANSWER
    shown_rows = items["row"].isin(own["row"])
    if not revisit:
        shown_rows |= ~settled
    items, note_of = items[shown_rows], _notes(desk, ledger, batch)
    shown = looks(workspace, batch.split, items["row"].tolist())
    monitor, counts = None, np.zeros(len(classes), np.int64)
    if isinstance(desk, Finds):
        shown = [
            look | {"seed": desk.seed_look(row)}
            for look, row in zip(shown, items["row"], strict=True)
        ]
    elif classes:
        # The same for every batch, so that a key never changes its meaning under the fingers.
        predicted = workspace.predicted(batch.split)
        counts = np.bincount(predicted, None, len(classes))
        monitor = desk.monitor_verdicts() if isinstance(desk, Desk) and not batch.blind else None
    common = [classes[index] for index in np.argsort(-counts, kind="stable")[:10]]
    return {
        "uid": batch.uid,
        "queue": batch.queue,
        "split": batch.split,
        "modality": ledger.split.modality,
        "regression": workspace.regression,
        "side": ledger.split.side,
        "classes": classes,
        "pinned": pinned_classes(classes, workspace.settings.review.pinned, common),
        "stored": stored,
        "revision": revision,
        "actions": _actions(own, items, batch, classes),
        "blind": bool(batch.blind),
        "revisit": revisit,
        "guidelines": workspace.settings.team.guidelines,
        "items": [
            {
                "position": item.Index,
                **look,
                **said_of(item, batch),
                "monitor": None if monitor is None else MONITOR_VERDICTS[monitor[item.row]],
                "note": note_of.get(item.row, ""),
            }
            for item, look in zip(items.itertuples(), shown, strict=True)
        ],
    }


def neighbours(desk: Desk | Adjudication, row: int, names: list[str]) -> list[dict[str, Any]]:
    """For each named class, the labelled items nearest to this one: from train if there is one.

    A regression has one group, with no name.
    """
    workspace = desk.workspace
    reference = "train" if "train" in workspace.split_names else desk.split
    for signal, array in (
        ("embeddings", "vectors"),
        ("outputs", "features"),
        ("sketch", "vectors"),
        ("outputs", workspace.scores),
    ):
        own, known = (
            (workspace.find(signal, split) or {}).get(array) for split in (desk.split, reference)
        )
        if own is not None and known is not None and own.shape[1] == known.shape[1]:
            break
    else:
        return []
    answers = Ledger.read(workspace, desk.store, reference, lagging=True).answers
    labels = np.where((answers >= 0) | is_dropped(answers), answers, workspace.labels(reference))
    if reference == desk.split:
        labels[row] = -1
    classes, groups = workspace.classes, []
    wanted = {name: classes.index(name) for name in names if name in classes}
    for name, label in ({"": 0} if workspace.regression else wanted).items():
        members = np.flatnonzero(labels == label)
        members = members[:: 1 + len(members) // MOST_CANDIDATES]
        similarity = unit_rows(known[members]) @ unit_rows(own[row : row + 1])[0]
        closest = members[np.argsort(-similarity, kind="stable")[:NEIGHBOURS]]
        shown = looks(workspace, reference, closest.tolist())
        given = given_names(workspace, reference, closest)
        found = [{**look, "label": text} for look, text in zip(shown, given, strict=True)]
        groups.append({"name": name, "split": reference, "items": found})
    return groups
