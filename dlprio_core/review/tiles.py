"""What the review grid shows: a batch's tiles, and one item's nearest neighbours."""

from typing import Any

import numpy as np

from dlprio_core.arrays import unit_rows
from dlprio_core.monitors.boxes import MONITOR_VERDICTS
from dlprio_core.review.desk import Desk
from dlprio_core.review.findings import is_dropped
from dlprio_core.review.ledger import Ledger
from dlprio_core.review.store import Batch

NEIGHBOURS = 5
MOST_CANDIDATES = 20_000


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


def batch_view(desk: Desk, batch: Batch) -> dict[str, Any]:
    """Everything that the grid needs to show a batch, and to resume it. It holds no scores."""
    workspace, classes = desk.workspace, desk.workspace.classes
    # Read first: the grid replays those of its own events that this list lacks.
    stored = desk.store.action_uids(batch.uid)
    ledger, items = desk.ledger(), desk.items(batch)
    position_of = dict(zip(items["row"].tolist(), items.index.tolist(), strict=True))
    log = ledger.log[ledger.log["row"].isin(position_of) & (ledger.log["code"] != -1)]
    actions: dict[str, dict[str, Any]] = {}
    for verdict in log.itertuples():
        own = verdict.batch == batch.uid
        action = actions.setdefault(verdict.uid, {"uid": verdict.uid, "own": own, "entries": []})
        value = classes[verdict.code] if verdict.code >= 0 else ""
        entry = {"position": position_of[verdict.row], "kind": verdict.kind, "value": value}
        action["entries"].append(entry)
    notes = desk.store.notes(batch.split)
    noted = ledger.split.locate(notes["item_id"], notes["input_hash"])
    note_of = dict(zip(noted.tolist(), notes["text"], strict=True))
    monitor = desk.monitor_verdicts()
    # The same for every batch, so that a key never changes its meaning under the fingers.
    counts = np.bincount(desk.predicted(), minlength=len(classes))
    common = [classes[index] for index in np.argsort(-counts, kind="stable")[:10]]
    return {
        "uid": batch.uid,
        "queue": batch.queue,
        "split": batch.split,
        "side": ledger.split.side,
        "classes": classes,
        "pinned": pinned_classes(classes, workspace.settings.review.pinned, common),
        "stored": stored,
        "actions": list(actions.values()),
        "items": [
            {
                "position": item.Index,
                "id": ledger.split.ids[item.row],
                "hash": ledger.split.hashes[item.row],
                "claim": item.label if batch.queue == "faults" else item.predicted,
                "label": item.label,
                "predicted": item.predicted,
                "suggested": item.suggested,
                "reason": item.reason,
                "monitor": None if monitor is None else MONITOR_VERDICTS[monitor[item.row]],
                "note": note_of.get(item.row, ""),
            }
            for item in items.itertuples()
        ],
    }


def neighbours(desk: Desk, row: int, names: list[str]) -> list[dict[str, Any]]:
    """For each named class, the labelled items nearest to this one: from train if there is one."""
    workspace = desk.workspace
    reference = "train" if "train" in workspace.split_names else desk.split
    for signal, array in (
        ("embeddings", "vectors"),
        ("outputs", "features"),
        ("outputs", "logits"),
    ):
        own, known = (
            (workspace.find(signal, split) or {}).get(array) for split in (desk.split, reference)
        )
        if own is not None and known is not None and own.shape[1] == known.shape[1]:
            break
    else:
        return []
    split = workspace.split(reference)
    answers = Ledger.read(desk.store, split, workspace.classes).answers
    labels = np.where((answers >= 0) | is_dropped(answers), answers, workspace.labels(reference))
    if reference == desk.split:
        labels[row] = -1
    groups = []
    for name in filter(workspace.classes.__contains__, names):
        members = np.flatnonzero(labels == workspace.classes.index(name))
        members = members[:: 1 + len(members) // MOST_CANDIDATES]
        similarity = unit_rows(known[members]) @ unit_rows(own[row : row + 1])[0]
        closest = members[np.argsort(-similarity, kind="stable")[:NEIGHBOURS]]
        found = [{"id": split.ids[near], "hash": split.hashes[near]} for near in closest]
        groups.append({"name": name, "split": reference, "items": found})
    return groups
