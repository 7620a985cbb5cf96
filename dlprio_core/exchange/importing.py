"""Taking in labels and verdicts from a table or from Label Studio: all or nothing, and once."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlprio_core.data import columns, tables
from dlprio_core.data.formats import jsonl, parquet
from dlprio_core.data.joining import matcher
from dlprio_core.data.labels import is_index, positions, spelling
from dlprio_core.data.records import as_cell
from dlprio_core.data.truth import answer_table
from dlprio_core.errors import DlprioError, did_you_mean
from dlprio_core.exchange import label_studio
from dlprio_core.exchange.results import UNSETTLED
from dlprio_core.exchange.statement import Statement
from dlprio_core.files import digest
from dlprio_core.review.answers import CODES, Special, encode, encode_values
from dlprio_core.review.ledger import Ledger
from dlprio_core.review.store import RULING, Action, Store, Verdict, new_uid
from dlprio_core.signals.workspace import Workspace

ANNOTATOR = "imported"


@dataclass(frozen=True)
class Imported:
    added: int
    already_there: int


def _rows(path: Path) -> list[tuple[int, Sequence[str]]]:
    if path.suffix.lower() in tables.SUFFIXES:
        return tables.read_rows(path)
    is_parquet = path.suffix.lower() == ".parquet"
    found = (
        parquet.read_table(path).to_pylist() if is_parquet else jsonl.read_objects(path).values()
    )
    items = [item for item in found if isinstance(item, dict)]
    header = list(dict.fromkeys(key for item in items for key in item))
    return list(
        enumerate([header, *([as_cell(item.get(key)) for key in header] for item in items)])
    )


def _from_table(path: Path) -> Iterator[Statement]:
    """Any table of id and label, dlprio's own exports among them."""
    for line, item, label, named in answer_table(path, _rows(path)):
        kind = next((named[k] for k in ("kind", "status") if named.get(k) in CODES), "")
        stale = (
            named.get("status") in ("unreviewed", *UNSETTLED)
            or named.get("current", "").casefold() == "false"
        )
        source: Any = "export" if "status" in named else "other"
        source = "ruling" if named.get("ruling", "").casefold() == "true" else source
        if "status" in named and label and label != named.get("givenlabel", label):
            kind, stale = "", False  # one of our own exports, with a correction
        if (kind or label) and not stale:
            who = next(filter(None, map(named.get, columns.ANNOTATOR)), None)
            split = named.get("split") if named.get("split") in ("train", "pool") else None
            yield Statement(
                f"{path}, row {line}", [item], [kind or label], who, split, None, bool(kind), source
            )


def _read(path: Path) -> list[Statement]:
    if not path.is_file():
        raise DlprioError(f"{path} does not exist. Check the path.")
    if path.suffix.lower() in (*tables.SUFFIXES, ".jsonl", ".parquet"):
        return list(_from_table(path))
    try:
        content = json.loads(tables.read_text(path)) if path.suffix.lower() == ".json" else None
    except json.JSONDecodeError as error:
        raise DlprioError(f"{path}, line {error.lineno} is not valid JSON ({error.msg}).") from None
    if not isinstance(content, list):
        raise DlprioError(f"{path} must be a table of id and label, or Label Studio's JSON export.")
    return list(label_studio.statements(content, path))


def _finder(workspace: Workspace, name: str) -> Callable[[Statement], int]:
    split = workspace.split(name)
    row_of = matcher(list(split.ids), split.paths)

    def find(statement: Statement) -> int:
        rows = map(row_of, statement.names)
        same = (
            split.row_of_hash(digest(statement.text.strip().encode())) if statement.text else None
        )
        return next((row for row in rows if row >= 0), -1 if same is None else same)

    return find


def _located(
    workspace: Workspace, statements: list[Statement], chosen: str | None
) -> list[tuple[str, int]]:
    """Each statement's split and row. Where the file does not say, its ids must."""
    names = [chosen] if chosen else workspace.split_names
    finders = {name: _finder(workspace, name) for name in names}
    found = [
        {n: row for n in names if s.split in (None, n) and (row := finders[n](s)) >= 0}
        for s in statements
    ]
    for statement, rows in zip(statements, found, strict=True):
        if not rows:
            item = next(iter(statement.names), "it")
            raise DlprioError(
                f'{statement.where}: "{item}" is not one item of {" or ".join(names)}. '
                "Nothing was imported."
            )
    if doubtful := [s for s, rows in zip(statements, found, strict=True) if len(rows) > 1]:
        raise DlprioError(
            f'{doubtful[0].where}: "{doubtful[0].names[0] if doubtful[0].names else "it"}" is in '
            "both train and the pool. Say which with --split."
        )
    return [next(iter(rows.items())) for rows in found]


def _stored(
    workspace: Workspace, split: str, statement: Statement, classes: list[str]
) -> tuple[str, str]:
    choices, item = list(dict.fromkeys(statement.choices)), statement.where
    if len(choices) > 1:
        return Special.AMBIGUOUS.value, ""
    (text,), first = choices, workspace.settings.first_label
    if first and is_index(text) and text not in classes:
        text = str(int(text) - first)
    index = None if statement.special else positions([spelling(text), text], classes)
    if index:
        return "class", classes[index.get(text, next(iter(index.values())))]
    answer = Special(spelling(text)) if spelling(text) in CODES else text
    try:
        if workspace.regression:
            targets = workspace.split(split).given.get("targets")
            return encode_values(answer, 0 if targets is None else targets.shape[1], "")
        return encode(answer, classes, "")
    except DlprioError:
        wanted = f"one of the {len(classes)} classes" if classes else "the right number of values"
        raise DlprioError(
            f'{item}: "{text}" is not {wanted}.{did_you_mean(text, classes)} Nothing was imported.'
        ) from None


def import_answers(
    workspace: Workspace, store: Store, path: Path, split: str | None, annotator: str | None
) -> Imported:
    """An answer that was imported before is skipped, so it never undoes a later review."""
    statements = [s for s in _read(path) if not split or s.split in (None, split)]
    if not statements:
        raise DlprioError(f"{path} holds no answers.")
    latest: dict[tuple[str, str, int], Verdict] = {}
    places: dict[tuple[str, str, int], str] = {}
    sources: dict[tuple[str, str, int], str] = {}
    classes = workspace.classes
    for statement, (name, row) in zip(
        statements, _located(workspace, statements, split), strict=True
    ):
        data, who = workspace.split(name), annotator or statement.annotator or ANNOTATOR
        stored = _stored(workspace, name, statement, classes)
        verdict = Verdict(name, data.ids[row], data.keys[row], *stored)
        earlier = places.setdefault((who, name, row), statement.where)
        if latest.setdefault((who, name, row), verdict) != verdict and earlier != statement.where:
            raise DlprioError(
                f'{earlier} and {statement.where.rpartition(", ")[2]} give "{verdict.item_id}" '
                f"different answers from {who}. Keep one."
            )
        latest[who, name, row], sources[who, name, row] = verdict, statement.source
    with store.transaction():
        new: dict[tuple[str, str], list[Verdict]] = {}
        ledgers = {name: Ledger.read(workspace, store, name) for name in {key[1] for key in latest}}
        known = {name: _known(ledger) for name, ledger in ledgers.items()}
        for (who, name, row), verdict in latest.items():
            said, source = (row, verdict.kind, verdict.value), sources[who, name, row]
            if (who, *said) in known[name] or (source == "export" and said in known[name]):
                continue
            # One more vote would not move a team's consensus, which is what an edit is for.
            edits = source == "export" and workspace.settings.team.overlap > 1
            kind = RULING if edits or source == "ruling" else "answer"
            new.setdefault((who, kind), []).append(verdict)
        for (who, kind), verdicts in new.items():
            store.append(Action(new_uid(), kind, who, "imported"), verdicts)
    added = sum(map(len, new.values()))
    return Imported(added, len(latest) - added)


def _known(ledger: Ledger) -> set[tuple[object, ...]]:
    """Each annotator's standing answer on a row, all imported for them; and each consensus."""
    log = ledger.log
    last = log.drop_duplicates(["annotator", "row"], keep="last"), log[log["origin"] == "imported"]
    own = {(v.annotator, v.row, v.kind, v.value) for part in last for v in part.itertuples()}
    return own | {(v.row, v.kind, v.value) for v in ledger.decided.itertuples()}
