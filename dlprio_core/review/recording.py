"""Checking answers that are given by id, and storing them."""

from collections.abc import Mapping

import pandas as pd

from dlprio_core.core.answers import encode, encode_values
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.data.split import Split
from dlprio_core.data.targets import spell
from dlprio_core.review.audits import exposure
from dlprio_core.review.storage.store import Action, Origin, Store, Verdict, new_uid
from dlprio_core.signals.workspace import Workspace


def _no_such_item(split: Split, item_id: object) -> str:
    if not isinstance(item_id, str):
        return f'The id {item_id!r} must be text: "{item_id}".'
    if reason := dict(split.set_aside).get(item_id):
        return f'Item "{item_id}" was set aside: {reason}.'
    hint = did_you_mean(item_id, split.ids[:2000])
    return f'The {split.name} split has no item "{item_id}".{hint}'


def record(
    workspace: Workspace,
    store: Store,
    name: str,
    answers: Mapping[str, object],
    annotator: str,
    origin: Origin = "person",
    batch: str | None = None,
) -> str:
    """Store every answer, or none of them. Returns the uid by which they can be undone."""
    split, classes, verdicts = workspace.split(name), workspace.classes, []
    rows = split.ids.get_indexer(pd.Index(list(answers.keys()), dtype=object))
    targets = split.given.get("targets")
    for (item_id, answer), row in zip(answers.items(), rows, strict=True):
        if row < 0:
            raise DlprioError(_no_such_item(split, item_id))
        if targets is None:
            stored = encode(answer, classes, item_id)
        else:
            stored = encode_values(answer, targets.shape[1], item_id)
            if stored[0] == "wrong":  # it holds only while the values are those that it judged
                stored = "wrong", spell(targets[row])
        verdicts.append(Verdict(name, str(item_id), split.keys[row], *stored))
    action = Action(new_uid(), "answer", annotator, origin, batch)
    if verdicts:
        if name == "pool":
            exposure.meet_own(workspace, store)
        store.append(action, verdicts)
    return action.uid
