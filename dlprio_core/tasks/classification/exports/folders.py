"""The corrected data as files: in class folders, or in FiftyOne's classification layout."""

import json
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from dlprio_core.core.answers import DROPPED
from dlprio_core.core.arrays import FloatArray, softmax
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.queue_kinds import SEARCHES
from dlprio_core.data import modalities
from dlprio_core.data.exported import FINGERPRINT, SNAPSHOT
from dlprio_core.data.split import Split
from dlprio_core.exchange.file_names import Places, class_folder_names
from dlprio_core.exchange.request import Request
from dlprio_core.exchange.writing import Files
from dlprio_core.insights.rates import Rates
from dlprio_core.ranking.registry import DEFAULT_METHOD, ranker_named
from dlprio_core.review.queues.availability import queue_obstacle
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.signals.outputs import OUTPUTS

METADATA, README = "metadata.jsonl", "README.md"
ONE_SPLIT = b'---\nconfigs:\n- config_name: default\n  data_files: "**"\n---\n'
"""Without it, the datasets library takes a file called train.png for a split."""


def _inputs(split: Split, rows: pd.Index) -> Iterator[tuple[int, list[str], bytes]]:
    """Yield each row, its own path, in parts below the source, and its content."""
    if split.inputs is None:
        raise DlprioError(
            f"The {split.name} split has outputs alone, so it has no files to export."
        )
    root = os.path.commonpath([Path(path).parent for path in split.paths]) if split.paths else ""
    for row in rows:
        if not split.inputs.still_holds(row, split.hashes[row]):
            raise DlprioError(f'"{split.ids[row]}" has changed since it was read. Scan again.')
        content, suffix = split.inputs.original(row)
        if split.paths:
            parts = list(Path(os.path.relpath(split.paths[row], root)).parts)
        else:
            parts = [part for part in split.ids[row].split("/") if part] or ["item"]
            named = modalities.by_name(parts[-1])
            if not named or named.modality != split.modality:
                parts[-1] += suffix
        yield row, parts, content


def _kept(request: Request) -> pd.DataFrame:
    items = request.items()
    return items[~items["status"].isin(DROPPED)]


def class_folders(request: Request) -> Files:
    """Lay the files out as torchvision's ImageFolder and Hugging Face's imagefolder read them."""
    items, places = _kept(request), Places()
    items, lines = items[items["label"] != ""], []
    if items.empty:
        raise DlprioError(f"No item of {request.split.name} has a label yet.")
    folders = class_folder_names(request.dataset.classes, reserved=(METADATA, README))
    unmoved_first = items.sort_values("fault", kind="stable").index  # they keep their paths
    for row, parts, content in _inputs(request.split, unmoved_first):
        label, given = items.at[row, "label"], items.at[row, "given_label"]
        stays = label == given and parts[0] == label and len(parts) > 1
        path = places.place(folders[label], parts[1:] if stays else parts, row, whole=stays)
        known_by = {name: items.at[row, name] for name in ("id", FINGERPRINT, SNAPSHOT)}
        lines.append(json.dumps({"file_name": str(path), "label": label, **known_by}))
        yield path, content
    yield PurePosixPath(METADATA), "".join(f"{line}\n" for line in lines).encode()
    yield PurePosixPath(README), ONE_SPLIT


def _predictions(request: Request) -> dict[int, dict[str, object]]:
    """Return by row the model's class and confidence, and the ranker's score, as FiftyOne's."""
    signals, name = request.signals, request.split.name
    if (outputs := signals.lookup(OUTPUTS, name, compute=True)) is None:
        return {}
    confidence, scores = softmax(outputs.scores).max(axis=1), dict[str, FloatArray]()
    for kind in SEARCHES.values():
        if not queue_obstacle(request.dataset, kind, name):
            ranker = ranker_named(request.dataset.task, kind, DEFAULT_METHOD)
            queue = ReviewQueue(signals, request.store, name, ranker)
            if queue.eligible().any():
                own = Rates.of(queue).expected
                scores[f"{kind.find}_score"] = np.where(queue.eligible(), own, np.nan)
    return {
        row: {
            "label": int(outputs.predicted[row]),
            "confidence": float(confidence[row]),
            "attributes": {k: float(v[row]) for k, v in scores.items() if np.isfinite(v[row])},
        }
        for row in np.flatnonzero(outputs.sound).tolist()
    }


def fiftyone(request: Request) -> Files:
    items, places, classes = _kept(request), Places(by_stem=True), request.dataset.classes
    index_of, rows = {name: index for index, name in enumerate(classes)}, {}
    for row, parts, content in _inputs(request.split, items.index):
        path = places.place("data", parts, row)
        rows[str(path.relative_to("data").with_suffix(""))] = row
        yield path, content
    labels = {row: index_of.get(label) for row, label in items["label"].items()}
    for file, by_row in (("labels", labels), ("predictions", _predictions(request))):
        if by_row or file == "labels":
            said = {"classes": classes, "labels": {k: by_row.get(row) for k, row in rows.items()}}
            yield PurePosixPath(f"{file}.json"), json.dumps(said).encode()
