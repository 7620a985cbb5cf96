"""Label Studio's JSON: a queue as tasks with predictions, and its annotations as answers."""

import base64
import json
import mimetypes
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.split import Split
from dlprio_core.errors import DlprioError
from dlprio_core.exchange.request import Request
from dlprio_core.exchange.statement import Statement

CONTROL = "label"


def _input(split: Split, row: int, is_own_file: bool) -> str:
    """A text; a path for Label Studio's local files; or the content itself as a data URL."""
    assert split.inputs is not None
    if isinstance(split.inputs, Texts):
        return split.inputs.text(row)
    if split.paths and is_own_file:
        return f"/data/local-files/?d={quote(Path(split.paths[row]).as_posix().lstrip('/'))}"
    content, suffix = split.inputs.original(row)
    kind = mimetypes.types_map.get(suffix, f"{split.modality}/{suffix[1:]}")
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def tasks(request: Request) -> dict[Path, bytes]:
    desk, out = request.desk, request.out
    assert desk is not None
    if request.workspace.regression:
        raise DlprioError(
            "Label Studio tasks are for classes. For a regression, use `dlprio rank`."
        )
    (rows, fit), split = desk.ranked(), request.workspace.split(desk.split)
    rows, tasks = rows[: request.top], []
    is_own_file = not any(request.workspace.cache in Path(p).parents for p in split.paths[:1])
    for row, item in zip(rows.tolist(), desk.table(rows, fit.ranking).itertuples(), strict=True):
        data = {split.modality: _input(split, row, is_own_file)} if split.inputs else {}
        data |= {"dlprio_id": item.id, "dlprio_split": split.name, "reason": item.reason}
        data |= {"given_label": item.label or "", "suggested": item.suggested}
        result = {"from_name": CONTROL, "to_name": split.modality or "image", "type": "choices"}
        prediction = {
            "model_version": f"dlprio {desk.queue} ({fit.ranking.method})",
            "score": item.score,
            "result": [{**result, "value": {"choices": [item.predicted]}}],
        }
        tasks.append({"data": data, "predictions": [prediction]})
    path = out if out.suffix.lower() == ".json" else out / f"{desk.queue}-tasks.json"
    return {path: json.dumps(tasks, ensure_ascii=False, indent=1).encode()}


def _names(task: dict[str, Any]) -> list[str]:
    """What the task's item may be called here, likeliest first."""
    data = task["data"]
    names = [str(data[key]) for key in ("dlprio_id", "id") if key in data]
    for url in (str(data[key]) for key in ("image", "audio") if key in data):
        if not url.startswith("data:"):
            parts = urlsplit(url)
            path = parse_qs(parts.query).get("d", [unquote(parts.path)])[0]
            # An uploaded file gains a prefix, and Label Studio's own folders.
            uploaded = re.fullmatch(r".*/upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)", path)
            names.append(uploaded[1] if uploaded else path)
    return names[:1] if "dlprio_id" in data else names


def statements(content: list[Any], path: Path) -> Iterator[Statement]:
    for number, task in enumerate(content, start=1):
        where = f"{path}, task {number}"
        try:
            for annotation in task.get("annotations") or []:
                results = annotation.get("result") or []
                choices = [c for part in results for c in part["value"].get("choices", [])]
                if annotation.get("was_cancelled") or not choices:
                    continue
                who = annotation.get("completed_by")
                who = who.get("email") or who.get("id") if isinstance(who, dict) else who
                name = f"label-studio-{who}" if isinstance(who, int) else who
                split, text = task["data"].get("dlprio_split"), task["data"].get("text")
                yield Statement(where, _names(task), list(map(str, choices)), name, split, text)
        except (KeyError, TypeError, AttributeError):
            raise DlprioError(f"{where} is not as in Label Studio's JSON export.") from None
