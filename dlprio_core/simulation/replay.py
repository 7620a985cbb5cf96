"""Replaying a queue against known truth, through the same desk and store as live review."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from dlprio_core.core.answers import Answer, Special, from_code
from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import TeamSettings
from dlprio_core.ranking import RANKERS, find_ranker
from dlprio_core.ranking.contract import NO_ANSWER, Ranker
from dlprio_core.ranking.fitting import Fitter, check_available, why_unavailable
from dlprio_core.review.queues.ranked import Desk
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.workspace import Workspace
from dlprio_core.simulation.truth import Truth

ANNOTATOR = "simulation"
FAULT_BUDGET = 0.2
"""The share of a split that DFauLo's paper reviews."""


@dataclass(frozen=True)
class Replay:
    """One method's two orders of the same rows, and whether each row in them is a find."""

    method: str
    first: BoolArray
    """By the first ranking."""
    served_rows: IntArray
    """As really served for `reviews` items, and by the last ranking from there."""
    served: BoolArray
    reviews: int


class _ReplayDesk(Desk):
    """Serves only items whose truth is known, and no audits. Its ranker sees `truth.labels`."""

    def __init__(self, live: Desk, store: Store, ranker: Ranker, truth: Truth) -> None:
        super().__init__(live.workspace, store, live.queue, live.split, ranker)
        self._labels, self._answerable = truth.labels, truth.answers != NO_ANSWER
        folder, self.team = store.path.parent, TeamSettings()
        self.fitter = Fitter(live.workspace, live.queue, live.split, ranker, self.labels, folder)

    def labels(self) -> IntArray:
        return self._labels

    def eligible(self) -> BoolArray:
        return super().eligible() & self._answerable

    def audit_share(self) -> float:
        return 0.0


def _answer(workspace: Workspace, code: int, label: str) -> Answer:
    if workspace.regression and code >= 0:
        return Special.WRONG if code else label
    return from_code(code, workspace.classes)


def ready_methods(workspace: Workspace, queue: str, split: str) -> list[str]:
    """Those that can run, and need nothing slower than a scan and quick refits."""
    costly = set(workspace.missing(workspace.costly)) - set(workspace.missing())
    return [
        ranker.name
        for ranker in RANKERS[queue]
        if not why_unavailable(workspace, split, ranker)
        and not ranker.slow
        and not any(name in ranker.required(workspace.settings) for name, _ in costly)
    ]


def replay(
    live: Desk,
    ranker: Ranker,
    truth: Truth,
    budget: int | None = None,
    annotate: Callable[[IntArray], IntArray] | None = None,
) -> Replay:
    """Review batch after batch in a store that is then thrown away.

    `budget` is the number of reviews: by default as many as there are finds, and at least a fifth
    of the split for faults. `annotate` gives the answers for rows, if they are not the truth.
    """
    workspace = live.workspace
    with tempfile.TemporaryDirectory() as scratch:
        desk = _ReplayDesk(live, Store(Path(scratch)), ranker, truth)
        first, _ = desk.ranked()
        finds = desk.is_find(first, truth.answers[first])
        if not finds.any():
            raise DlprioError(
                f"By this truth, the {len(first):,} items to review hold no {desk.queue}, "
                "so there is nothing to compare."
            )
        if budget is None:
            floor = FAULT_BUDGET * len(first) if desk.queue == "faults" else 0
            budget = max(int(finds.sum()), round(floor))
        budget, served, batch = min(budget, len(first)), first[:0], None
        while len(served) < budget and (batch := desk.open_batch(ANNOTATOR, batch)):
            workspace.progress(f"Replaying {ranker.title}", len(served), budget)
            items = desk.items(batch)[: budget - len(served)]
            rows = items["row"].to_numpy()
            codes = annotate(rows) if annotate else truth.answers[rows]
            answers = list(map(partial(_answer, workspace), codes.tolist(), items["label"]))
            desk.record(dict(zip(items["item_id"], answers, strict=True)), ANNOTATOR, "simulated")
            served = np.r_[served, rows]
        order = np.r_[served, desk.ranked()[0]]
        found = desk.is_find(order, truth.answers[order])
        return Replay(ranker.name, finds, order, found, len(served))


def simulate(
    live: Desk, methods: Sequence[str], truth: Truth, budget: int | None = None
) -> list[Replay]:
    workspace = live.workspace
    names = dict.fromkeys(methods or ready_methods(workspace, live.queue, live.split))
    rankers = [find_ranker(live.queue, name) for name in names]
    for ranker in rankers:
        check_available(workspace, live.split, ranker)
    # First, so that a method that takes a signal as optional is compared with it in hand.
    for ranker in rankers:
        for name in ranker.required(workspace.settings):
            workspace.find(name, live.split, compute=True)
    return [replay(live, ranker, truth, budget) for ranker in rankers]
