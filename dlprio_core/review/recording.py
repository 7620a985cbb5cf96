"""Checking answers that are given by id, and storing them."""

from collections.abc import Iterable, Mapping

import pandas as pd

from dlprio_core.core.answers import WRONG
from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.task import encode_answer
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.label_format import label_format
from dlprio_core.data.split import Split
from dlprio_core.review.audits import exposure
from dlprio_core.review.storage.store import Action, Origin, Store, Verdict, new_uid
from dlprio_core.signals.store import SignalStore


def no_such_item(split: Split, item_id: object) -> str:
    if not isinstance(item_id, str):
        return f'The id {item_id!r} must be text: "{item_id}".'
    if reason := dict(split.set_aside).get(item_id):
        return f'Item "{item_id}" was set aside: {reason}.'
    hint = did_you_mean(item_id, split.ids[:2000])
    return f'The {split.name} split has no item "{item_id}".{hint}'


def verdicts_on(
    dataset: Dataset, name: str, rows: IntArray, answers: Iterable[object]
) -> list[Verdict]:
    """Check the answers about some items, and return them as the log stores them."""
    split, task, given = dataset.split(name), dataset.task, dataset.labels(name)
    verdicts = []
    judged = zip(split.ids[rows], split.keys[rows], given.take(rows).texts(), strict=True)
    form = label_format(task)
    for row, (item_id, key, label), answer in zip(rows.tolist(), judged, answers, strict=True):
        try:
            kind, value = encode_answer(answer, task, given)
            if value and (problem := form.misfit(split, row, value)):
                raise DlprioError(problem)
        except DlprioError as error:
            raise DlprioError(f'Item "{item_id}": {error}') from None
        if kind == WRONG.value:  # it holds only while the label is the one that it judged
            value = label or ""
        verdicts.append(Verdict(name, item_id, key, kind, value))
    return verdicts


def record(
    signals: SignalStore,
    store: Store,
    name: str,
    answers: Mapping[str, object],
    annotator: str,
    origin: Origin = "person",
    batch: str | None = None,
) -> str:
    """Store every answer, or none of them. Return the uid by which they can be undone."""
    split = signals.dataset.split(name)
    rows = split.ids.get_indexer(pd.Index(list(answers.keys()), dtype=object))
    for item_id, row in zip(answers.keys(), rows, strict=True):
        if row < 0:
            raise DlprioError(no_such_item(split, item_id))
    verdicts = verdicts_on(signals.dataset, name, rows, [answer for _, answer in answers.items()])
    action = Action(new_uid(), "answer", annotator, origin, batch)
    if verdicts:
        if name == "pool":
            exposure.meet_own(signals, store)
        store.append(action, verdicts)
    return action.uid
