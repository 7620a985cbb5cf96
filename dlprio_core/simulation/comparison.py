"""The result of a simulation: scored, and kept in the cache for the Compare page."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray
from dlprio_core.core.files import key_of, replacing
from dlprio_core.core.queue_kinds import FAILURES, FAULTS, QueueKind, queue_kind
from dlprio_core.ranking.contract import Ranker
from dlprio_core.ranking.registry import check_available, ready_rankers
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.simulation import metrics
from dlprio_core.simulation.replay import replay
from dlprio_core.simulation.truth import Truth

MEASURES: dict[QueueKind, dict[str, Callable[[BoolArray], float]]] = {
    FAILURES: {"atrc": metrics.atrc, "apfd": metrics.apfd},
    FAULTS: {
        "rauc": metrics.rauc,
        "pobl": metrics.pobl,
        "auc_roc": metrics.auc_roc,
        "p_at_k": metrics.precision_at_k,
    },
}
"""The first of each queue's is its headline."""


@dataclass(frozen=True)
class Comparison:
    """`first` and `served` are (methods, items): whether each item, in that order, was a find."""

    queue: str
    methods: list[str]
    reviews: int
    setting: str
    """What it was replayed against, in words."""
    state: str
    first: BoolArray
    served: BoolArray

    def table(self) -> pd.DataFrame:
        """Return a row per method, best first. Every measure runs from 0 to 1."""
        measures = MEASURES[queue_kind(self.queue)]
        headline, measure = next(iter(measures.items()))
        rows = [
            {
                "method": method,
                **{name: score(served) for name, score in measures.items()},
                f"first_{headline}": measure(first),
                "found": int(served[: self.reviews].sum()),
                "reviews": self.reviews,
                self.queue: int(served.sum()),
                "items": len(served),
            }
            for method, first, served in zip(self.methods, self.first, self.served, strict=True)
        ]
        return pd.DataFrame(rows).sort_values(headline, ascending=False, kind="stable")

    def is_current(self, queue: ReviewQueue) -> bool:
        return self.state == _state(queue)

    def save(self, queue: ReviewQueue) -> None:
        facts = [self.queue, self.methods, self.reviews, self.setting, self.state]
        with replacing(_path(queue)) as temporary:
            np.savez_compressed(
                temporary, facts=json.dumps(facts), first=self.first, served=self.served
            )

    @classmethod
    def load(cls, queue: ReviewQueue) -> "Comparison | None":
        with suppress(OSError, EOFError, ValueError, BadZipFile), np.load(_path(queue)) as saved:
            name, methods, reviews, setting, state = json.loads(str(saved["facts"]))
            return cls(name, methods, reviews, setting, state, saved["first"], saved["served"])
        return None


def compare(
    live: ReviewQueue, rankers: Sequence[Ranker], truth: Truth, budget: int | None
) -> Comparison:
    """Replay these rankers, or else all that are ready, and keep the result."""
    signals = live.signals
    rankers = rankers or ready_rankers(signals, live.kind, live.split)
    for ranker in rankers:
        check_available(signals, live.split, ranker)
    # First, so that a method that takes a signal as optional is compared with it in hand.
    for ranker in rankers:
        for signal in ranker.required(signals.settings):
            signals.lookup(signal, live.split, compute=True)
    replays = [replay(live, ranker, truth, budget) for ranker in rankers]
    first = np.stack([each.first for each in replays])
    served = np.stack([each.served for each in replays])
    methods, reviews = [ranker.name for ranker in rankers], replays[0].reviews
    result = Comparison(live.name, methods, reviews, truth.about, _state(live), first, served)
    result.save(live)
    return result


def _path(queue: ReviewQueue) -> Path:
    return queue.dataset.cache / "comparisons" / f"{queue.name}-{queue.split}.npz"


def _state(queue: ReviewQueue) -> str:
    signals = queue.signals
    settings = signals.settings.bearing_on_results()
    splits = [split.key for split in signals.dataset.splits]
    return key_of(settings, signals.settings.review.batch_size, splits, queue.model_version())
