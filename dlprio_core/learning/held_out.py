"""The pool's items on which a model can fairly be judged."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.data.targets import parse
from dlprio_core.data.truth import read_truth
from dlprio_core.review.audits.exposure import copied_from_train
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.workspace import Workspace
from dlprio_core.simulation.truth import answers_in

FEWEST = 2


@dataclass(frozen=True)
class HeldOut:
    rows: IntArray
    wanted: NDArray[Any]
    """Their labels or targets."""
    leaks: int
    """How many were left out as near-copies of training items."""


def _from_file(workspace: Workspace, path: Path) -> tuple[IntArray, NDArray[Any]]:
    if not workspace.regression:
        answers = answers_in(path, workspace, "pool")
        return np.flatnonzero(answers >= 0), answers[answers >= 0]
    source, width = read_truth(path, "pool", True), workspace.wanted("train").shape[1]
    values = [parse(label or "") or [] for label in source.labels]
    rows = workspace.split("pool").ids.get_indexer(pd.Index(source.ids, dtype=object))
    usable = [index for index, row in enumerate(rows) if row >= 0 and len(values[index]) == width]
    return rows[usable], np.array([values[index] for index in usable])


def held_out(workspace: Workspace, store: Store, truth: Path | None) -> HeldOut:
    """By the pool's given labels, or a file's. Never by verdicts: a ranking chose those items."""
    if truth:
        rows, wanted = _from_file(workspace, truth)
    else:
        rows = np.flatnonzero(workspace.labels("pool") >= 0)
        wanted = workspace.wanted("pool")[rows]
    if len(rows) < FEWEST:
        raise DlprioError(
            "The pool has too few labels to measure a repair on. Give it labels, or give a truth "
            "file. Verdicts cannot serve, because a ranking chose their items."
        )
    leaked = copied_from_train(workspace, store)[rows]
    kept = ~leaked & ~workspace.signal("outputs", "pool")["broken"][rows]
    if kept.sum() < FEWEST:
        raise DlprioError("The pool's labelled items are copies of training items. Give new ones.")
    return HeldOut(rows[kept], wanted[kept], int(leaked.sum()))
