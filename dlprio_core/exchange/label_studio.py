"""Label Studio's JSON: a queue as tasks with predictions."""

import base64
import json
import mimetypes
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dlprio_core.data.exported import fingerprints
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.split import Split
from dlprio_core.exchange.importing.label_studio import CONTROL
from dlprio_core.exchange.request import Exporter, Request
from dlprio_core.review.queues.tables import ranking_table

ValuesOf = Callable[[str], list[dict[str, Any]]]
"""Turns a label into the values of its results. The first key of each is also its type."""


def _input(split: Split, row: int, is_own_file: bool) -> str:
    """Return a text; a path for Label Studio's local files; or the content itself as a data URL."""
    assert split.inputs is not None
    if isinstance(split.inputs, Texts):
        return split.inputs.text(row)
    if split.paths and is_own_file:
        path = os.fsencode(Path(split.paths[row]).as_posix().lstrip("/"))
        return f"/data/local-files/?d={quote(path)}"
    content, suffix = split.inputs.original(row)
    kind = mimetypes.types_map.get(suffix, f"{split.modality}/{suffix[1:]}")
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def queue_tasks(values_of: ValuesOf, request: Request) -> dict[Path, bytes]:
    queue, out = request.queue, request.out
    assert queue is not None
    rows, fit = queue.ranked()
    rows, split = rows[: request.top], request.dataset.split(queue.split)
    is_own_file = not any(request.dataset.cache in Path(p).parents for p in split.paths[:1])
    table, exported = ranking_table(queue, rows, fit.ranking), []
    names = {"from_name": CONTROL, "to_name": split.modality or "image"}
    for row, item in zip(rows.tolist(), table.itertuples(), strict=True):
        data = {split.modality: _input(split, row, is_own_file)} if split.inputs else {}
        data |= {"dlprio_id": item.id, "dlprio_split": split.name, "reason": item.reason}
        data |= {"given_label": item.label or "", "suggested": item.suggested}
        data |= {"dlprio_fingerprint": fingerprints([split.keys[row]])[0]}
        values = values_of(item.predicted)
        prediction = {
            "model_version": f"dlprio {queue.name} ({fit.ranking.method})",
            "score": item.score,
            "result": [names | {"type": next(iter(value)), "value": value} for value in values],
        }
        exported.append({"data": data, "predictions": [prediction]})
    path = out if out.suffix.lower() == ".json" else out / f"{queue.name}-tasks.json"
    return {path: json.dumps(exported, ensure_ascii=False, indent=1).encode()}


def exporter(values_of: ValuesOf) -> Exporter:
    files, title = partial(queue_tasks, values_of), "Label Studio tasks"
    return Exporter("label-studio", files, title=title, of_queue=True, applies_verdicts=False)
