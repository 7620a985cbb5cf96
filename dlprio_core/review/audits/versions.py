"""Keeping each model's predictions on the pool, and the moment from which it was known."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.files import array_key, key_of, replacing
from dlprio_core.review.changes.renaming import codes_today
from dlprio_core.review.storage.store import Store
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
        return f"{self.name}, {time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(self.kept_at))}"


def _path(workspace: Workspace, key: str) -> Path:
    return workspace.folder / FOLDER / f"{key}.npz"


def save(workspace: Workspace, version: Version, rename: bool = False) -> None:
    facts, path = {"name": version.name, "kept_at": version.kept_at}, _path(workspace, version.key)
    with suppress(OSError, EOFError, ValueError, BadZipFile), np.load(path) as old:
        facts = json.loads(str(old["facts"])) | ({"name": version.name} if rename else {})
    with replacing(path) as temporary:
        np.savez_compressed(
            temporary,
            facts=json.dumps(facts | {"named_at": time.time()}),
            classes=np.array(workspace.classes),
            fingerprints=workspace.split("pool").fingerprints,
            predicted=version.predicted.astype(np.int32),
        )


def own(workspace: Workspace) -> Version | None:
    """Return the project's model as a version, with no predictions until it has been run.

    A stand-in is no version of anything.
    """
    if "pool" not in workspace.split_names or workspace.regression or uses_probe(workspace, "pool"):
        return None
    pool, outputs = workspace.split("pool"), workspace.find("outputs", "pool")
    predicted = np.full(len(pool), -1)
    if outputs is not None:
        predicted = np.where(outputs.get("broken", False), -1, workspace.predicted("pool"))
    if not workspace.runs_model("pool"):
        return Version(array_key(predicted), pool.source, time.time(), predicted)
    model = workspace.settings.model
    name = Path(model.weights or model.spec).name
    return Version(key_of(workspace.model_key), name, time.time(), predicted)


def stored(workspace: Workspace, store: Store) -> list[Version]:
    """Read the versions that have been kept, oldest first."""
    found, pool = [], workspace.split("pool")
    for path in (workspace.folder / FOLDER).glob("[0-9a-f]*.npz"):
        with suppress(OSError, EOFError, ValueError, KeyError, BadZipFile), np.load(path) as saved:
            facts, names = json.loads(str(saved["facts"])), saved["classes"].tolist()
            codes = codes_today(store, names, facts.get("named_at", 0), workspace.classes)
            today = np.r_[codes, -1][saved["predicted"]]
            rows, predicted = pool.rows_of(saved["fingerprints"]), np.full(len(pool), -1)
            predicted[rows[rows >= 0]] = today[rows >= 0]
            found.append(Version(path.stem, facts["name"], facts["kept_at"], predicted))
    return sorted(found, key=lambda version: version.kept_at)
