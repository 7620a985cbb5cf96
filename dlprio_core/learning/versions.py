"""The pool's predictions by each version of a model, held against the same verdicts."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.answers import Answers
from dlprio_core.core.arrays import IntArray, places_of_rows
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.labels import Labels
from dlprio_core.core.settings import Reading, stored_path
from dlprio_core.data.formats import format_of
from dlprio_core.data.identity import order
from dlprio_core.data.identity.evidence import mixed
from dlprio_core.data.joining import matcher
from dlprio_core.data.source import RowNumbers, row_numbers
from dlprio_core.data.tables import SUFFIXES
from dlprio_core.data.truth import read_truth
from dlprio_core.models.loading.spec import stored_code
from dlprio_core.review.audits import exposure
from dlprio_core.review.audits import versions as kept
from dlprio_core.review.audits.accuracy import Accuracy
from dlprio_core.review.audits.estimator import Interval
from dlprio_core.review.audits.versions import Version
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.opening import try_model, with_settings
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore

FEWEST_COMPARED = 200


@dataclass(frozen=True)
class Changes:
    """The rows by how two versions compare. On `open` ones they differ, and no class is known."""

    fixed: IntArray
    broke: IntArray
    still_wrong: IntArray
    open: IntArray

    @classmethod
    def between(cls, before: Labels, after: Labels, known: Answers) -> "Changes":
        judged = before.present & after.present & known.labels.present
        was, now = ~before.differs(known.labels), ~after.differs(known.labels)
        waiting = known.missing & before.differs(after)
        kinds = judged & ~was & now, judged & was & ~now, judged & ~was & ~now, waiting
        return cls(*map(np.flatnonzero, kinds))


def _read_predictions(signals: SignalStore, path: Path) -> Labels:
    if not path.is_file():
        raise DlprioError(f"{path} is not a file. Check the path.")
    dataset, task = signals.dataset, signals.dataset.task
    pool, classes = dataset.split("pool"), dataset.class_map.source
    names: Sequence[str | None]
    how = Reading(task=task.name, encoding=dataset.settings.encoding)
    try:
        source = format_of(path).read(path, how)
        scores = source.given.get(task.outputs_name)
    except DlprioError:
        if path.suffix.lower() not in SUFFIXES:
            raise
        scores = None
    if scores is not None:
        is_retrained = scores.shape[1] == len(dataset.classes) != len(classes)
        outputs = source.classes or (dataset.classes if is_retrained else classes)
        if scores.shape[1] != len(outputs):
            raise DlprioError(f"{path} has {scores.shape[1]} outputs for {len(outputs)} classes.")
        if classes and sorted(outputs) == sorted(classes):
            scores = dataset.regrouped(scores[:, pd.Index(outputs).get_indexer(pd.Index(classes))])
            outputs = dataset.classes
        else:
            outputs = [dataset.class_map.renamed.get(name, name) for name in outputs]
        is_finite = np.asarray(np.isfinite(scores).all(axis=1))
        names = task.predictions(scores, outputs).only(is_finite).texts().tolist()
    elif path.suffix.lower() in SUFFIXES:
        source = read_truth(path, "pool", task.name, how)
        names = dataset.present_names(source.labels)
    else:
        raise DlprioError(f"{path} holds no `logits` or `probs`.")
    stated = dataset.labels("pool").parse(names)
    if unknown := next(filter(None, np.array(names, object)[~stated.present]), None):
        raise DlprioError(f'{path}: "{unknown}" is not a class.{did_you_mean(unknown, classes)}')
    count = len(pool) + len(pool.set_aside)
    if source.ids == row_numbers(len(source.ids)) and len(source.ids) != count:
        raise DlprioError(
            f"{path} has {len(source.ids):,} rows and no ids; the pool has {count:,}."
        )
    rows = np.array(list(map(matcher(list(pool.ids), pool.paths), source.ids)), np.int64)
    if not (rows >= 0).any():
        raise DlprioError(f'{path} has no item of the pool, whose ids are like "{pool.ids[0]}".')
    predicted = stated.take(places_of_rows(rows, len(pool)))
    if isinstance(source.ids, RowNumbers) and not _in_order(signals, predicted.class_indices):
        raise DlprioError(
            f"{path} has no ids, and its rows do not seem to be in the pool's order: its "
            "predictions are unrelated to the present model's. Give it the pool's ids."
        )
    return predicted


def _in_order(signals: SignalStore, predicted: IntArray) -> bool:
    """Return whether predictions go with the present model's, or are too few or alike to tell."""
    both = signals.get(OUTPUTS, "pool").predicted, predicted
    if len(predicted) < FEWEST_COMPARED or min(len(np.unique(side)) for side in both) < 2:
        return True
    theirs = np.where(predicted < 0, np.uint64(0), mixed(predicted))
    return order.are_related(mixed(both[0]), theirs)


def _add_outputs(signals: SignalStore, store: Store, path: Path, name: str) -> Version:
    predicted = _read_predictions(signals, path)
    version = Version(predicted.key(), name or path.name, time.time(), predicted)
    exposure.keep(signals, store, version, rename=bool(name))
    return version


def _add_model(signals: SignalStore, store: Store, model: dict[str, Any], name: str) -> Version:
    """Run the pool through the model with these settings changed. The project keeps its own."""
    other = with_settings(signals, {"model": model, "classes": signals.dataset.class_map.source})
    if not other.dataset.runs_model("pool"):
        raise DlprioError(
            "Another model needs a pool of inputs, and weights need a model. Give the other "
            "version's outputs instead."
        )
    other.model.reload()
    try_model(other)
    other.get(OUTPUTS, "pool")
    exposure.keep_own(other, store, name)
    version = kept.own(other)
    assert version is not None
    return version


def add(
    signals: SignalStore,
    store: Store,
    model: str | None,
    weights: str | Path | None,
    outputs: str | Path | None,
    name: str,
) -> Version:
    """Keep another model's predictions, after the project's own: from a file, or by running it."""
    if outputs and (model or weights):
        raise DlprioError("Give the other version's outputs, or its model and weights; not both.")
    signals.get(OUTPUTS, "pool")
    exposure.keep_own(signals, store)
    if outputs:
        return _add_outputs(signals, store, Path(outputs).expanduser(), name)
    folder, settings = signals.dataset.folder, {}
    if model:
        settings = stored_code("spec", model, folder) | {"weights_key": "", "output": ""}
    settings["weights"] = stored_path(weights, folder) if weights else ""
    return _add_model(signals, store, settings, name)


def versions(queue: ReviewQueue) -> tuple[list[Version], Version | None]:
    """Return every version, oldest first; and the one that is the project's model now."""
    own = exposure.meet_own(queue.signals, queue.store)
    found = {version.key: version for version in kept.stored(queue.signals, queue.store)}
    if own:
        own = found[own.key] = replace(found.get(own.key, own), predicted=own.predicted)
    return list(found.values()), own


def changes(queue: ReviewQueue, before: Version | None, after: Version) -> Changes:
    """Compare two versions, crediting neither with what it may have learnt. None is a stand-in."""
    earlier = before.predicted if before else queue.claims()
    later = after.predicted.only(~exposure.copied_from_train(queue.signals, queue.store))
    found = Changes.between(earlier, later, queue.known())
    fixed = found.fixed[~exposure.learnable(queue.dataset, queue.store, after)[found.fixed]]
    broke = found.broke[~exposure.learnable(queue.dataset, queue.store, before)[found.broke]]
    return replace(found, fixed=fixed, broke=broke)


def table(queue: ReviewQueue) -> pd.DataFrame:
    """Return a row per version, with what it `fixes` and `breaks` against the project's model."""
    (every, own), rows = versions(queue), []
    for version in every:
        changed, accuracy = changes(queue, own, version), Accuracy.of(queue, version)
        rows.append(
            {
                "version": version.title,
                "current": version is own,
                "items": int(version.predicted.present.sum()),
                **Interval.columns(accuracy.interval(), "accuracy"),
                "fixes": len(changed.fixed),
                "breaks": len(changed.broke),
                "differs_unreviewed": len(changed.open),
                "may_have_learnt": int(accuracy.estimates.learnable.sum()),
            }
        )
    return pd.DataFrame(rows, dtype=object)
