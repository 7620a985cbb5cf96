"""The pool's predictions by each version of a model, held against the same verdicts."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from dlprio_core.arrays import IntArray
from dlprio_core.data.formats import format_of
from dlprio_core.data.joining import matcher
from dlprio_core.data.labels import positions
from dlprio_core.data.source import row_numbers
from dlprio_core.data.tables import SUFFIXES
from dlprio_core.data.truth import read_truth
from dlprio_core.errors import DlprioError, did_you_mean
from dlprio_core.files import array_key, key_of, replacing
from dlprio_core.rankers.base import NO_ANSWER
from dlprio_core.review.desk import Desk
from dlprio_core.review.estimates import Estimates
from dlprio_core.review.estimator import Interval
from dlprio_core.settings import Reading
from dlprio_core.signals.outputs import uses_probe
from dlprio_core.signals.workspace import Workspace

FOLDER = "versions"


@dataclass(frozen=True)
class Version:
    key: str
    name: str
    kept_at: float
    predicted: IntArray
    """For today's pool and classes; -1 for an item that this version has not seen."""

    @property
    def title(self) -> str:
        return f"{self.name}, {time.strftime('%Y-%m-%d %H:%M', time.localtime(self.kept_at))}"


@dataclass(frozen=True)
class Changes:
    """Rows. `open` are those with no known class on which the two versions differ."""

    fixed: IntArray
    broke: IntArray
    still_wrong: IntArray
    open: IntArray

    @classmethod
    def between(cls, before: IntArray, after: IntArray, known: IntArray) -> "Changes":
        both = (before >= 0) & (after >= 0)
        judged, was, now = both & (known >= 0), before == known, after == known
        waiting = both & (known == NO_ANSWER) & (before != after)
        kinds = judged & ~was & now, judged & was & ~now, judged & ~was & ~now, waiting
        return cls(*map(np.flatnonzero, kinds))


def _path(workspace: Workspace, key: str) -> Path:
    return workspace.folder / FOLDER / f"{key}.npz"


def _save(workspace: Workspace, key: str, name: str, predicted: IntArray, rename: bool) -> None:
    facts = {"name": name, "kept_at": time.time()}
    with suppress(OSError, EOFError, ValueError, BadZipFile), np.load(_path(workspace, key)) as old:
        facts = json.loads(str(old["facts"])) | ({"name": name} if rename else {})
    with replacing(_path(workspace, key)) as temporary:
        np.savez_compressed(
            temporary,
            facts=json.dumps(facts),
            classes=np.array(workspace.classes),
            fingerprints=workspace.split("pool").fingerprints,
            predicted=predicted.astype(np.int32),
        )


def _own(workspace: Workspace) -> Version | None:
    """The project's model, if it has classified a pool. A stand-in is no version of anything."""
    if "pool" not in workspace.split_names or workspace.regression or uses_probe(workspace, "pool"):
        return None
    if (outputs := workspace.find("outputs", "pool")) is None:
        return None
    predicted = np.where(outputs.get("broken", False), -1, outputs["logits"].argmax(axis=1))
    if not workspace.runs_model("pool"):
        return Version(array_key(predicted), workspace.split("pool").source, 0, predicted)
    model = workspace.settings.model
    name = Path(model.weights or model.spec).name
    return Version(key_of(workspace.model_key), name, 0, predicted)


def keep(workspace: Workspace, name: str = "") -> None:
    """Remember the present model's predictions, for when it has been replaced."""
    if own := _own(workspace):
        _save(workspace, own.key, name or own.name, own.predicted, rename=bool(name))


def _read_predictions(workspace: Workspace, path: Path) -> IntArray:
    if not path.is_file():
        raise DlprioError(f"{path} is not a file. Check the path.")
    pool, classes = workspace.split("pool"), workspace.classes
    names: Sequence[str | None]
    try:
        source = format_of(path).read(path, Reading(task="classification"))
        logits = source.given.get("logits")
    except DlprioError:
        if path.suffix.lower() not in SUFFIXES:
            raise
        logits = None
    if logits is not None:
        order = source.classes or classes
        if logits.shape[1] != len(order):
            raise DlprioError(f"{path} has {logits.shape[1]} outputs for {len(order)} classes.")
        names = [order[row.argmax()] if np.isfinite(row).all() else None for row in logits]
    elif path.suffix.lower() in SUFFIXES:
        source = read_truth(path, "pool")
        names = source.labels
    else:
        raise DlprioError(f"{path} holds no `logits` or `probs`.")
    index = positions({name for name in names if name}, classes)
    if unknown := next((name for name in names if name and name not in index), None):
        raise DlprioError(f'{path}: "{unknown}" is not a class.{did_you_mean(unknown, classes)}')
    count = len(pool) + len(pool.set_aside)
    if source.ids == row_numbers(len(source.ids)) and len(source.ids) != count:
        raise DlprioError(
            f"{path} has {len(source.ids):,} rows and no ids; the pool has {count:,}."
        )
    rows = np.array(list(map(matcher(list(pool.ids), pool.paths), source.ids)), np.int64)
    if not (rows >= 0).any():
        raise DlprioError(f'{path} has no item of the pool, whose ids are like "{pool.ids[0]}".')
    predicted = np.full(len(pool), -1)
    predicted[rows[rows >= 0]] = np.array([index.get(name or "", -1) for name in names])[rows >= 0]
    return predicted


def add_outputs(workspace: Workspace, path: Path, name: str = "") -> None:
    predicted = _read_predictions(workspace, path)
    _save(workspace, array_key(predicted), name or path.name, predicted, rename=bool(name))


def add_model(workspace: Workspace, model: dict[str, Any], name: str = "") -> None:
    """Run the pool through the model with these settings changed. The project keeps its own."""
    settings = workspace.settings.changed({"model": model, "classes": workspace.classes})
    other = workspace.under(settings)
    if not other.runs_model("pool"):
        raise DlprioError(
            "Another model needs a pool of inputs, and weights need a model. Give the other "
            "version's outputs instead."
        )
    other.signal("outputs", "pool")
    keep(other, name)


def versions(workspace: Workspace) -> tuple[list[Version], Version | None]:
    """All of them, oldest first; and the one that is the project's model now."""
    found, own, pool = [], _own(workspace), workspace.split("pool")
    for path in (workspace.folder / FOLDER).glob("[0-9a-f]*.npz"):
        with suppress(OSError, EOFError, ValueError, KeyError, BadZipFile), np.load(path) as saved:
            facts, names = json.loads(str(saved["facts"])), saved["classes"].tolist()
            today = np.r_[pd.Index(workspace.classes).get_indexer(names), -1][saved["predicted"]]
            rows, predicted = pool.rows_of(saved["fingerprints"]), np.full(len(pool), -1)
            predicted[rows[rows >= 0]] = today[rows >= 0]
            predicted = own.predicted if own and own.key == path.stem else predicted
            found.append(Version(path.stem, facts["name"], facts["kept_at"], predicted))
    if own and own.key not in {version.key for version in found}:
        found.append(Version(own.key, own.name, time.time(), own.predicted))
    found.sort(key=lambda version: version.kept_at)
    return found, next((version for version in found if own and version.key == own.key), None)


def table(desk: Desk) -> pd.DataFrame:
    """A row per version, with what it `fixes` and `breaks` against the project's model."""
    (every, own), estimates, rows = versions(desk.workspace), Estimates(desk), []
    for version in every:
        changes = Changes.between(desk.predicted(), version.predicted, desk.known())
        accuracy = estimates.accuracy(version.predicted)
        rows.append(
            {
                "version": version.title,
                "current": version is own,
                "items": int((version.predicted >= 0).sum()),
                **Interval.columns(accuracy, "accuracy"),
                "fixes": len(changes.fixed),
                "breaks": len(changes.broke),
                "differs_unreviewed": len(changes.open),
            }
        )
    return pd.DataFrame(rows, dtype=object)
