"""Turning a source into a split: read, check, hash, and keep the result in the cache."""

import json
import os
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from dlprio_core.core.arrays import IntArray, chunks
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import array_key, digest, key_of, save_array, stamp, write_atomically
from dlprio_core.core.progress import Progress
from dlprio_core.core.settings import Reading
from dlprio_core.core.task import Task
from dlprio_core.data import pool_folders
from dlprio_core.data.columns import NO_COLUMN, no_label_notice
from dlprio_core.data.formats import format_of
from dlprio_core.data.joining import join_labels
from dlprio_core.data.label_format import label_format, recognise
from dlprio_core.data.modalities.base import Facts
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.seals import check_seal, write_seal
from dlprio_core.data.source import FOLDER_LABELS, LABEL_ARRAY, RowNumbers, Source
from dlprio_core.data.split import ROUGH_PREDICTIONS, Split

VERSION = 12


def index_folder(path: Path, settings: Reading, cache: Path) -> Path:
    """Return where the index of the source in its present state belongs."""
    files = [*format_of(path, settings).files(path, settings)]
    for other in map(Path, filter(None, [settings.labels, settings.predictions])):
        files += sorted(other.rglob("*")) if other.is_dir() else [other]
    stamps = [(str(file), stamp(file)) for file in files]
    return cache / key_of(VERSION, settings.model_dump(), stamps)


def build_index(
    name: str, path: Path, settings: Reading, folder: Path, progress: Progress
) -> Split:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / "lock"):
        if not check_seal(folder):
            shutil.rmtree(folder, ignore_errors=True)
            step = f"Reading {name}"
            progress(step, 0, 0)
            source = _read(name, path, settings)
            _check_ids(source, path)
            facts = [Facts()] * len(source.ids)
            if isinstance(source.inputs, Texts):
                source.inputs.encoding = settings.encoding
            if source.inputs:
                facts = _examine(source, folder.parent, step, progress)
            if isinstance(source.inputs, Texts):
                for notice in source.inputs.code_page_notices(facts):
                    source.note(notice)
            sizes = np.array([(fact.width, fact.height) for fact in facts])
            label_format(source.task(settings)).complete(source, sizes, settings)
            draft = folder.with_name("draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            _write(source, source.task(settings), facts, path, draft)
            write_seal(draft, draft.iterdir())
            draft.rename(folder)
        return Split(name, folder)


def drop_other_indexes(folder: Path) -> None:
    """Free the disk, and make other processes notice that their index is out of date."""
    with FileLock(folder.parent / "lock"):
        for other in folder.parent.iterdir():
            if other.is_dir() and other != folder:
                shutil.rmtree(other, ignore_errors=True)


def _read(split: str, path: Path, settings: Reading) -> Source:
    own = format_of(path, settings)
    source = own.read(path, settings)
    source.layout["format"] = own.name
    if settings.labels and source.ids and source.document is None:
        join_labels(source, Path(settings.labels), split, settings)
        if not source.recognised:
            cells = [label or "" for label in source.labels]
            recognise(source, settings, lambda form: form.claims_labels(cells, settings))
    guessed = source.guessed_column
    # Train must have labels, so a lone spare column is them. In a pool it could be anything.
    if guessed and split == "train":
        source.note(f'Labels are read from "{guessed}".', "labels")
    elif guessed:
        source.drop_labels()
        source.note(no_label_notice([guessed]), "labels")
    elif settings.label_column == NO_COLUMN:
        source.drop_labels()
    if settings.predictions:
        _check_predictions(source, Path(settings.predictions), settings)
    form = label_format(source.task(settings))
    if split == "pool" and form.numeric and source.layout.get(FOLDER_LABELS):
        folders = sorted(set(filter(None, source.labels)))
        if not pool_folders.are_numbers(folders):
            source.drop_labels()
            source.note(pool_folders.notice(folders, numeric=True), "labels")
    form.settle_labels(source, path, settings)
    return source


def _check_predictions(source: Source, path: Path, settings: Reading) -> None:
    """Let a file of predictions settle the task, and refuse one that the task cannot read."""
    if not path.exists():
        raise DlprioError(f"{path} does not exist. Check the path.")
    if not source.recognised:
        recognise(source, settings, lambda form: form.claims_predictions(path))
    if not label_format(source.task(settings)).claims_predictions(path):
        raise DlprioError(
            f"{path} holds no predictions for {source.task(settings).title}. A detector's are a "
            "COCO results file or a folder of YOLO files, and a tagger's an .npz. Other outputs go "
            "into the source itself."
        )


def _check_ids(source: Source, path: Path) -> None:
    if not source.ids:
        raise DlprioError(f"{path} holds no items.")
    lines = source.lines or range(len(source.ids))
    first: dict[str, int] = {}
    for line, item_id in zip(lines, source.ids, strict=True):
        if not item_id:
            raise DlprioError(f"{path}, row {line}: the id is empty. Give every item an id.")
        if first.setdefault(item_id, line) != line:
            raise DlprioError(
                f'{path}: rows {first[item_id]} and {line} have the same id, "{item_id}". '
                "Remove one, or give each its own id."
            )


def _read_memo(path: Path) -> dict[str, list[Any]]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):  # a first scan, or a damaged file
        return {}


def _examine(source: Source, cache: Path, step: str, progress: Progress) -> list[Facts]:
    """Decode and hash every input. A file that has not changed since last time is not read."""
    memo_path, inputs, count = cache / f"files-{VERSION}.json", source.inputs, len(source.ids)
    assert inputs is not None
    encoding = inputs.encoding if isinstance(inputs, Texts) else ""
    keys = [f"{path}|{stamp(Path(path))}{encoding}" for path in source.paths]
    memo = _read_memo(memo_path) if keys else {}

    def examine(row: int) -> Facts:
        return Facts(*memo[keys[row]]) if keys and keys[row] in memo else inputs.examine(row)

    facts: list[Facts] = []
    blocks = (rows.tolist() for rows in chunks(np.arange(count), 64))
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as executor:
        for part in executor.map(lambda rows: list(map(examine, rows)), blocks):
            facts += part
            progress(step, len(facts), count)
    if keys:
        write_atomically(memo_path, json.dumps(dict(zip(keys, facts, strict=True))).encode())
    return facts


def _unicode(text: str) -> str:
    """Escape the lone surrogates of a file name that is not UTF-8, since Parquet refuses them."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _fingerprints(hashes: list[str]) -> IntArray:
    """Give each input 64 bits, and its copies others. Audits store these: never change them."""
    bits = np.frombuffer(bytes.fromhex("".join(name[:16] for name in hashes)), "<i8")
    return bits ^ pd.Series(bits).groupby(bits).cumcount().to_numpy()


def _write(source: Source, task: Task, facts: list[Facts], path: Path, folder: Path) -> None:
    problems = {row: fact.problem for row, fact in enumerate(facts) if fact.problem}
    nan_outputs = 0
    for name, array in source.given.items():
        broken = np.flatnonzero(~np.isfinite(array).all(axis=1))
        if name == task.outputs_name:
            name, nan_outputs = "outputs", len(broken)
        problems |= dict.fromkeys(broken.tolist(), f"its {name} hold NaN or infinity")
    if len(problems) == len(facts):
        raise DlprioError(
            f'None of the {len(facts):,} items in {path} can be used. "{source.ids[0]}" is the '
            f"first: {problems[0]}."
        )
    rows = np.delete(np.arange(len(facts)), list(problems))
    columns: dict[str, list[Any]] = {
        "id": [_unicode(source.ids[row]) for row in rows],
        "label": [_unicode(source.labels[row] or "") or None for row in rows],
        "hash": [facts[row].hash for row in rows],
    }
    items = pd.DataFrame(columns, dtype="string").fillna({"label": ""}).astype(str)
    items["line"] = np.array(source.lines)[rows] if source.lines else 0
    items["place"] = rows
    kept = [facts[row] for row in rows.tolist()]
    items["width"], items["height"] = [f.width for f in kept], [f.height for f in kept]
    items.to_parquet(folder / "items.parquet")
    hashes = columns["hash"] if source.inputs else [digest(item.encode()) for item in columns["id"]]
    save_array(folder / "fingerprints.npy", _fingerprints(hashes))
    header = source.layout.get("header", [])
    labelling = {header[column] for column in source.layout.get("label_columns", [])}
    others = {
        _unicode(name): [_unicode(cells[row]) for row in rows]
        for name, cells in source.metadata.items()
        if name not in labelling
    }
    if others:
        pd.DataFrame(others, dtype=object).to_parquet(folder / "metadata.parquet")
    given = {name: array[rows] if problems else array for name, array in source.given.items()}
    if source.label_array is not None:
        given[LABEL_ARRAY] = source.label_array[rows]
    if (scores := given.get(task.outputs_name)) is not None:
        save_array(folder / ROUGH_PREDICTIONS, label_format(task).rough_predictions(scores))
    for name, array in given.items():
        save_array(folder / f"{name}.npy", np.ascontiguousarray(array))
    if source.inputs:
        source.inputs.save(folder, rows)
    for name, array in source.tables.items():
        save_array(folder / f"table-{name}.npy", array)
    tables = [array_key(array) for array in source.tables.values()]
    given_keys = {name: array_key(array) for name, array in given.items()}
    decoding = source.inputs.decoding_key(kept) if isinstance(source.inputs, Texts) else []
    summary = {
        "source": path.name,
        "format": source.layout.pop("format"),
        "task": source.recognised,
        "outputs_name": task.outputs_name,
        "layout": source.layout,
        "classes": source.classes,
        "label_kind": source.label_kind,
        "label_names": sorted(set(filter(None, columns["label"]))),
        "notices": [notice.text for notice in source.notices],
        "other_notices": [notice.text for notice in source.notices if notice.kind != "labels"],
        "set_aside": [(source.ids[row], problems[row]) for row in sorted(problems)],
        "numbered": isinstance(source.ids, RowNumbers),
        "nan_outputs": nan_outputs,
        "channels": max(fact.channels for fact in facts),
        "modality": source.inputs.modality if source.inputs else "",
        "side": int(items[["width", "height"]].max(axis=1).median()),
        "rate": Counter(fact.rate for fact in kept).most_common(1)[0][0],
        "survey": source.inputs.survey(kept) if source.inputs else {},
        "given": list(given),
        "tables": list(source.tables),
        "inputs_key": key_of(columns["hash" if source.inputs else "id"], *decoding),
        "labels_key": key_of(
            columns["label"], source.label_kind, given_keys.get(LABEL_ARRAY), *tables
        ),
        "key": key_of(columns, source.classes, source.label_kind, given_keys, *tables),
    }
    (folder / "split.json").write_text(json.dumps(summary), encoding="utf-8")
