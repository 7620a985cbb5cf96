"""The next training set: both splits in one, as a source that a project or `datasets` can read."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

import pandas as pd

from dlprio_core.core.errors import DlprioError
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.split import Split
from dlprio_core.exchange.request import Request
from dlprio_core.exchange.writing import Files
from dlprio_core.learning.material import held_back
from dlprio_core.review.labelling.accepted import LABELLED_BY, MODEL, given_by_model
from dlprio_core.review.verdicts import SplitVerdicts

METADATA, TEXTS = "metadata.jsonl", "data.jsonl"


def _items(request: Request, name: str) -> pd.DataFrame:
    """Return the split's labelled items, without the pool's audit items and test labels."""
    dataset, store = request.dataset, request.store
    items = replace(request, split_name=name).items(by_model=True)
    items.loc[given_by_model(dataset.split(name)) & (items["origin"] == ""), "origin"] = MODEL
    kept = (items["label"] != "").to_numpy()
    if name == "pool":
        kept = kept & ~held_back(dataset, store, SplitVerdicts.read(dataset, store, name))
    return items[kept]


def _inputs(split: Split, rows: pd.Index) -> Iterator[tuple[dict[str, str], bytes | None]]:
    """Yield the cell that gives each input, and the content of its file if it needs one."""
    for row in rows:
        if split.inputs is None:
            yield {}, None
        elif not split.inputs.still_holds(row, split.hashes[row]):
            raise DlprioError(f'"{split.ids[row]}" has changed since it was read. Scan again.')
        elif isinstance(split.inputs, Texts):
            yield {"text": split.inputs.text(row)}, None
        else:
            content, suffix = split.inputs.original(row)
            yield {"file_name": f"files/{split.keys[row]}-{split.name[0]}{suffix}"}, content


def training_set(request: Request) -> Files:
    """Yield the inputs' files, if they need any, and then the table that lists the items."""
    lines, has_files, task = [], False, request.dataset.task
    for name in [request.split_name] if request.split_name else request.dataset.split_names:
        items = _items(request, name)
        inputs = _inputs(request.dataset.split(name), items.index)
        for item, (cell, content) in zip(items.itertuples(), inputs, strict=True):
            if content is not None:
                has_files = True
                yield PurePosixPath(cell["file_name"]), content
            record = cell | {
                "label": task.decode(item.label),
                "source_split": name,
                "source_id": item.id,
                LABELLED_BY: item.origin or "source",
            }
            lines.append(json.dumps(record, ensure_ascii=False, default=list) + "\n")
    if not lines:
        raise DlprioError("No item has a label to train on yet.")
    yield PurePosixPath(METADATA if has_files else TEXTS), "".join(lines).encode()
