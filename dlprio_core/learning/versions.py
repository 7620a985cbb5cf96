"""The pool's predictions by each version of a model, held against the same verdicts."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.files import array_key
from dlprio_core.core.settings import Reading
from dlprio_core.data.formats import format_of
from dlprio_core.data.identity import order
from dlprio_core.data.identity.evidence import mixed
from dlprio_core.data.joining import matcher
from dlprio_core.data.labels import positions
from dlprio_core.data.source import RowNumbers, row_numbers
from dlprio_core.data.tables import SUFFIXES
from dlprio_core.data.truth import read_truth
from dlprio_core.ranking.contract import NO_ANSWER
from dlprio_core.review.audits import exposure
from dlprio_core.review.audits import versions as kept
from dlprio_core.review.audits.accuracy import Accuracy
from dlprio_core.review.audits.estimator import Interval
from dlprio_core.review.audits.versions import Version
from dlprio_core.review.queues.ranked import Desk
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.workspace import Workspace

FEWEST_COMPARED = 200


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
        outputs = source.classes or classes
        if logits.shape[1] != len(outputs):
            raise DlprioError(f"{path} has {logits.shape[1]} outputs for {len(outputs)} classes.")
        names = [outputs[row.argmax()] if np.isfinite(row).all() else None for row in logits]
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
    if isinstance(source.ids, RowNumbers) and not _in_order(workspace, predicted):
        raise DlprioError(
            f"{path} has no ids, and its rows do not seem to be in the pool's order: its "
            "predictions are unrelated to the present model's. Give it the pool's ids."
        )
    return predicted


def _in_order(workspace: Workspace, predicted: IntArray) -> bool:
    """Whether the predictions go with the present model's, or are too few or too alike to tell."""
    both = workspace.predicted("pool"), predicted
    if len(predicted) < FEWEST_COMPARED or min(len(np.unique(side)) for side in both) < 2:
        return True
    return order.are_related(
        mixed(both[0]), np.where(predicted < 0, np.uint64(0), mixed(predicted))
    )


def add_outputs(workspace: Workspace, store: Store, path: Path, name: str = "") -> Version:
    predicted = _read_predictions(workspace, path)
    version = Version(array_key(predicted), name or path.name, time.time(), predicted)
    exposure.keep(workspace, store, version, rename=bool(name))
    return version


def add_model(workspace: Workspace, store: Store, model: dict[str, Any], name: str = "") -> Version:
    """Run the pool through the model with these settings changed. The project keeps its own."""
    settings = workspace.settings.changed({"model": model, "classes": workspace.classes})
    other = workspace.under(settings)
    if not other.runs_model("pool"):
        raise DlprioError(
            "Another model needs a pool of inputs, and weights need a model. Give the other "
            "version's outputs instead."
        )
    other.reload_model()
    other.signal("outputs", "pool")
    exposure.keep_own(other, store, name)
    version = kept.own(other)
    assert version is not None
    return version


def versions(desk: Desk) -> tuple[list[Version], Version | None]:
    """All of them, oldest first; and the one that is the project's model now."""
    own = exposure.meet_own(desk.workspace, desk.store)
    found = {version.key: version for version in kept.stored(desk.workspace, desk.store)}
    if own:
        own = found[own.key] = replace(found.get(own.key, own), predicted=own.predicted)
    return list(found.values()), own


def changes(desk: Desk, before: Version | None, after: Version) -> Changes:
    """Compare two versions, crediting neither with what it may have learnt. None is a stand-in."""
    where, earlier = (desk.workspace, desk.store), before.predicted if before else desk.predicted()
    later = np.where(exposure.copied_from_train(*where), -1, after.predicted)
    found = Changes.between(earlier, later, desk.known())
    fixed = found.fixed[~exposure.learnable(*where, after)[found.fixed]]
    broke = found.broke[~exposure.learnable(*where, before)[found.broke]]
    return replace(found, fixed=fixed, broke=broke)


def table(desk: Desk) -> pd.DataFrame:
    """A row per version, with what it `fixes` and `breaks` against the project's model."""
    (every, own), rows = versions(desk), []
    for version in every:
        changed, accuracy = changes(desk, own, version), Accuracy.of(desk, version)
        rows.append(
            {
                "version": version.title,
                "current": version is own,
                "items": int((version.predicted >= 0).sum()),
                **Interval.columns(accuracy.interval(), "accuracy"),
                "fixes": len(changed.fixed),
                "breaks": len(changed.broke),
                "differs_unreviewed": len(changed.open),
                "may_have_learnt": int(accuracy.estimates.learnable.sum()),
            }
        )
    return pd.DataFrame(rows, dtype=object)
