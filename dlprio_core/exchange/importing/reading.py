"""From a file, in any format that can be imported, to its statements."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data import columns, tables
from dlprio_core.data.formats import described, jsonl, parquet
from dlprio_core.data.records import as_cell
from dlprio_core.exchange.importing import label_studio, table
from dlprio_core.exchange.importing.statement import Exported, Mention, Statement, Where, refusal
from dlprio_core.exchange.importing.vocabulary import Vocabulary

LONGEST_ANSWER, LONGEST_ANNOTATOR = 100_000, 320
TITLE_ROWS = 20


def _from_fiftyone(folder: Path, encoding: str) -> Iterator[Statement]:
    """Read FiftyOne's labels as an export of dlprio's, so that only changed ones count."""
    source = described.FIFTYONE.read(folder, Reading(encoding=encoding))
    for name, path, label in zip(source.ids, source.paths, source.labels, strict=True):
        if label:
            item = Mention(path=name, content=Path(path).read_bytes)
            yield Statement(Where(folder, name), item, exported=Exported(label))


def _from_cells(path: Path, encoding: str, vocabulary: Vocabulary) -> Iterator[Statement]:
    rows = tables.read_rows(path, encoding)
    for top, (_, header) in enumerate(rows[:TITLE_ROWS]):
        if label_studio.is_flat(header):
            body = {line: dict(zip(header, row, strict=False)) for line, row in rows[top + 1 :]}
            return label_studio.from_flat(body, path, vocabulary)
    return table.statements(path, rows, vocabulary.format)


def _from_objects(path: Path, found: dict[int, Any], vocabulary: Vocabulary) -> Iterator[Statement]:
    if stray := [line for line, item in found.items() if not isinstance(item, dict)]:
        where = Where(path, f"row {stray[0]}")
        raise refusal(where, "it must be an object, with an id and a label.")
    header = list(dict.fromkeys(key for item in found.values() for key in item))
    if {"data", "annotations"} <= set(header) or {"data", "predictions"} <= set(header):
        return label_studio.from_tasks(found, path, vocabulary)
    if label_studio.is_flat(header):
        return label_studio.from_flat(found, path, vocabulary)
    if len(header) > 2:  # each object may have keys of its own, which would all become columns
        header = list({columns.plain(key): key for key in header if table.is_read(key)}.values())
    rows: tables.Rows = [(0, header)]
    rows += [(line, [as_cell(item.get(key)) for key in header]) for line, item in found.items()]
    return table.statements(path, rows, vocabulary.format)


def _statements(path: Path, encoding: str, vocabulary: Vocabulary) -> Iterator[Statement]:
    folder, suffix = path.parent if path.name == "labels.json" else path, path.suffix.lower()
    if not path.exists():
        raise DlprioError(f"{path} does not exist. Check the path.")
    if described.FIFTYONE.matches(folder):
        return _from_fiftyone(folder, encoding)
    if path.is_file() and suffix in tables.SUFFIXES:
        return _from_cells(path, encoding, vocabulary)
    if path.is_file() and suffix in jsonl.SUFFIXES:
        return _from_objects(path, jsonl.read_objects(path, encoding), vocabulary)
    if path.is_file() and suffix == ".parquet":
        found = dict(enumerate(parquet.read_table(path).to_pylist(), start=1))
        return _from_objects(path, found, vocabulary)
    raise DlprioError(
        f"{path} must be a table of id and label, an export of Label Studio, or FiftyOne's folder."
    )


def _check_sizes(statement: Statement) -> None:
    row, who = statement.exported, statement.annotator or ""
    said = (row.label or "", row.status or "") if row else statement.choices
    texts = (*said, statement.item.given or "", statement.item.predicted)
    if max(map(len, texts)) > LONGEST_ANSWER:
        raise refusal(statement.where, f"an answer may have {LONGEST_ANSWER:,} characters at most.")
    if len(who) > LONGEST_ANNOTATOR or not " ".join(who.split()).isprintable():
        problem = f"an annotator's name has {LONGEST_ANNOTATOR} printable characters at most."
        raise refusal(statement.where, problem)


def guesses(path: Path, encoding: str) -> list[str]:
    """Say what had to be guessed to read the file."""
    is_table = path.is_file() and path.suffix.lower() in (*tables.SUFFIXES, *jsonl.SUFFIXES)
    return tables.notices(path, encoding) if is_table else []


def read(path: Path, encoding: str, vocabulary: Vocabulary) -> list[Statement]:
    statements = list(_statements(path, encoding, vocabulary))
    for statement in statements:
        _check_sizes(statement)
    return statements
