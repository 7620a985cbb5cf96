"""Reading Label Studio's exports: JSON, and the flat CSV, TSV and JSON-MIN."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from dlprio_core.core.errors import DlprioError
from dlprio_core.data import columns, json_text
from dlprio_core.data.exported import FINGERPRINT
from dlprio_core.data.records import as_cell, names_file
from dlprio_core.exchange.importing import table
from dlprio_core.exchange.importing.statement import Mention, Statement, Where, quoted, refusal
from dlprio_core.exchange.importing.vocabulary import Vocabulary

CONTROL = "label"
"""The name of the choices in dlprio's own tasks."""
_NO_CHOICES = {
    *"id annotationid annotator createdat updatedat leadtime agreement wascancelled".split(),
    *"dlprioid dlpriosplit dlpriofingerprint givenlabel suggested reason".split(),
}
"""The columns of a flat export that Label Studio or dlprio fills."""
_UPLOADED = re.compile(r".*/upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)")


class _Annotation(NamedTuple):
    where: Where
    item: Mention
    annotator: str | None
    choices: dict[str, tuple[str, ...]]
    """By the control's name."""


def _path(url: str) -> str:
    """Return a file's own path. An uploaded one has gained a prefix, and Label Studio's folders."""
    parts = urlsplit(url)
    path = parse_qs(parts.query).get("d", [unquote(parts.path)])[0]
    uploaded = _UPLOADED.fullmatch(path)
    return uploaded[1] if uploaded else path


def _mention(data: Mapping[str, Any]) -> Mention:
    named = {columns.plain(key): as_cell(value) for key, value in data.items()}
    for name in ("split", FINGERPRINT):
        named[name] = named.get(f"dlprio{name}", named.get(name, ""))
    item = table.mention(table.first_cell(named, ("dlprioid", *columns.NAMES["id"].split())), named)
    # A template names its own key for the file.
    url = item.path or next((v for v in named.values() if "/" in v and names_file(v)), "")
    item = replace(item, path="", is_task="dlprioid" in named)
    if not url.startswith("data:"):
        return replace(item, path=_path(url))
    content = base64.b64decode(url.partition(",")[2])
    return replace(item, content=lambda: content)


def _annotator(who: Any) -> str | None:
    name = as_cell(who.get("email") or who.get("id") if isinstance(who, dict) else who)
    number = re.fullmatch(r"(\d+)(\.0)?", name)
    return f"label-studio-{number[1]}" if number else name or None


def _controls(annotations: list[_Annotation], path: Path, vocabulary: Vocabulary) -> list[str]:
    """Return which of the controls, or columns, hold the answers; the one to prefer first."""
    said: dict[str, set[str]] = {}
    for annotation in annotations:
        for name, choices in annotation.choices.items():
            said.setdefault(name, set()).update(choices)
    fitting = [name for name, choices in said.items() if any(map(vocabulary.is_answer, choices))]
    is_ours = any(annotation.item.is_task for annotation in annotations)
    if CONTROL in said and (not fitting or (is_ours and CONTROL in fitting)):
        return [CONTROL, *fitting]
    if len(fitting or said) == 1:
        return list(fitting or said)
    names = ", ".join(map(quoted, list(fitting or said)[:10]))
    if fitting:
        raise refusal(
            path,
            f"each of {names} holds classes. Remove those that are not the annotators' answer, "
            "or export JSON from Label Studio, which keeps a task's own data apart.",
        )
    raise refusal(path, f"none of {names} holds the project's classes.")


def _statements(
    annotations: list[_Annotation], path: Path, vocabulary: Vocabulary
) -> Iterator[Statement]:
    answered = [annotation for annotation in annotations if annotation.choices]
    controls = _controls(answered, path, vocabulary) if answered else []
    for where, item, annotator, choices in answered:
        if said := next(filter(None, map(choices.get, controls)), None):
            yield Statement(where, item, said, annotator)


def _of_task(
    task: Mapping[str, Any], where: Where, vocabulary: Vocabulary
) -> Iterator[_Annotation]:
    for annotation in task.get("annotations") or []:
        choices: dict[str, tuple[str, ...]] = {}
        for part in annotation.get("result") or []:
            if chosen := tuple(map(as_cell, part.get("value", {}).get("choices", []))):
                name = str(part.get("from_name", CONTROL))
                choices[name] = choices.get(name, ()) + chosen
        values = [part.get("value", {}) for part in annotation.get("result") or []]
        if (whole := vocabulary.format.from_parts(values)) is not None:
            choices = {CONTROL: (whole,)}
        if not annotation.get("was_cancelled"):
            who = _annotator(annotation.get("completed_by"))
            yield _Annotation(where, _mention(task["data"]), who, choices)


def from_tasks(tasks: dict[int, Any], path: Path, vocabulary: Vocabulary) -> Iterator[Statement]:
    annotations: list[_Annotation] = []
    for number, task in tasks.items():
        where = Where(path, f"task {number}")
        try:
            annotations += _of_task(task, where, vocabulary)
        except (KeyError, TypeError, AttributeError, ValueError):
            raise DlprioError(f"{where} is not as in Label Studio's JSON export.") from None
    return _statements(annotations, path, vocabulary)


def is_flat(header: Iterable[str]) -> bool:
    names = set(map(columns.plain, header))
    return "dlprioid" in names or {"annotationid", "leadtime"} <= names


def _choices(cell: Any, where: Where) -> tuple[str, ...]:
    """Return a cell's choices. Several come as an object, which CSV holds as JSON."""
    if isinstance(cell, str) and cell.startswith('{"choices":'):
        cell = json_text.parse(cell, str(where))
    several = cell.get("choices") if isinstance(cell, dict) else cell
    return tuple(filter(None, map(as_cell, several if isinstance(several, list) else [several])))


def from_flat(rows: dict[int, Any], path: Path, vocabulary: Vocabulary) -> Iterator[Statement]:
    """Read an export with a row per annotation, in which `id` is only the task's number."""
    annotations, lines = [], dict[str, int]()
    for line, row in rows.items():
        named = {columns.plain(key): value for key, value in row.items()}
        if not as_cell(named.get("annotationid", "present")):
            continue
        # A task's annotations share a place, so that an annotator's later one replaces the earlier.
        task = as_cell(named.pop("id", None))
        where = Where(path, f"row {lines.setdefault(task, line) if task else line}")
        try:
            said = {n: _choices(cell, where) for n, cell in named.items() if n not in _NO_CHOICES}
            item, who = _mention(named), _annotator(named.get("annotator"))
        except ValueError:
            raise refusal(where, "its choices, or the address of its file, are damaged.") from None
        inputs = (item.text, as_cell(named.get("image")), as_cell(named.get("audio")))
        choices = {name: each for name, each in said.items() if each and each[0] not in inputs}
        annotations.append(_Annotation(where, item, who, choices))
    return _statements(annotations, path, vocabulary)
