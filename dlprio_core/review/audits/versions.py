"""Keeping each model's predictions on the pool, and the moment from which it was known."""

import json
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from dlprio_core.core.files import key_of, replacing
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.review.changes import class_log
from dlprio_core.review.changes.renaming import labels_today
from dlprio_core.review.queues.availability import queue_obstacle
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.outputs import OUTPUTS, uses_stand_in
from dlprio_core.signals.store import SignalStore

FOLDER = "versions"


@dataclass(frozen=True)
class Version:
    key: str
    name: str
    kept_at: float
    predicted: Labels
    """For today's pool and classes. An item that this version has not seen has none."""
    unedited: Labels | None = None
    """The same in the model's own classes, which is what must be kept to outlast an undo."""

    @property
    def title(self) -> str:
        return f"{self.name}, {time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(self.kept_at))}"


def save(signals: SignalStore, store: Store, version: Version, rename: bool = False) -> None:
    path = signals.dataset.folder / FOLDER / f"{version.key}.npz"
    facts = {"name": version.name, "kept_at": version.kept_at}
    with suppress(OSError, EOFError, ValueError, BadZipFile), np.load(path) as old:
        facts = json.loads(str(old["facts"])) | ({"name": version.name} if rename else {})
    labels, named_at = version.predicted, time.time()
    if version.unedited is not None and (edits := class_log.standing(store)):
        labels, named_at = version.unedited, math.nextafter(edits[0].at, 0)
    codes, texts = pd.factorize(labels.texts())
    with replacing(path) as temporary:
        np.savez_compressed(
            temporary,
            facts=json.dumps(facts | {"named_at": named_at}),
            classes=np.array(list(texts), str),
            fingerprints=signals.dataset.split("pool").fingerprints,
            predicted=codes.astype(np.int32),
        )


def own(signals: SignalStore) -> Version | None:
    """Return the project's model as a version, with no predictions until it has been run.

    A stand-in is no version of anything.
    """
    dataset = signals.dataset
    if queue_obstacle(dataset, FAILURES, "pool") or uses_stand_in(dataset, "pool"):
        return None
    pool, outputs = dataset.split("pool"), signals.lookup(OUTPUTS, "pool")
    predicted = unedited = dataset.labels("pool").only(np.zeros(len(pool), bool))
    if outputs:
        predicted = unedited = outputs.predictions.only(outputs.sound)
    if outputs and dataset.class_edits:
        unedited = dataset.task.predictions(outputs.own_scores, dataset.class_map.source)
        unedited = unedited.only(outputs.sound)
    if not dataset.runs_model("pool"):
        return Version(unedited.key(), pool.source, time.time(), predicted, unedited)
    model = signals.settings.model
    name = Path(model.weights or model.spec).name
    return Version(key_of(signals.model.key), name, time.time(), predicted, unedited)


def stored(signals: SignalStore, store: Store) -> list[Version]:
    """Read the versions that have been kept, oldest first."""
    found, pool, given = [], signals.dataset.split("pool"), signals.dataset.labels("pool")
    for path in (signals.dataset.folder / FOLDER).glob("[0-9a-f]*.npz"):
        with suppress(OSError, EOFError, ValueError, KeyError, BadZipFile), np.load(path) as saved:
            facts, names = json.loads(str(saved["facts"])), saved["classes"].tolist()
            named = labels_today(store, names, facts.get("named_at", 0), given)
            rows, codes = pool.rows_of(saved["fingerprints"]), np.full(len(pool), -1)
            codes[rows[rows >= 0]] = saved["predicted"][rows >= 0]
            predicted = named.take(codes)
            found.append(Version(path.stem, facts["name"], facts["kept_at"], predicted))
    return sorted(found, key=lambda version: version.kept_at)
