"""A project folder whose signals, store and queues are kept open and current."""

import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import cast

from dlprio_core.core import settings as settings_file
from dlprio_core.core.errors import DlprioError, NotReadyError
from dlprio_core.core.files import stamp
from dlprio_core.core.memo import Memo
from dlprio_core.core.progress import Progress, silent
from dlprio_core.core.queue_kinds import LABELS, QUEUE_KINDS, QueueKind
from dlprio_core.core.settings import Settings
from dlprio_core.data.dataset import Dataset
from dlprio_core.ranking.registry import DEFAULT_METHOD, ranker_named
from dlprio_core.review import detaching
from dlprio_core.review.batches.adjudication import Adjudication
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.batches.source import SOURCES_SLOT, BatchSource
from dlprio_core.review.changes import class_log, rosters
from dlprio_core.review.labelling.queue import LabellingQueue
from dlprio_core.review.queues.availability import (
    is_labelling,
    is_predicted_by_head,
    queue_obstacle,
    queues_in_use,
)
from dlprio_core.review.queues.early import EarlyQueue
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.storage import unfinished
from dlprio_core.review.storage.store import DECIDED, Batch, Store
from dlprio_core.signals.opening import open_signals, try_model
from dlprio_core.signals.outputs import OUTPUTS, Outputs
from dlprio_core.signals.store import SignalStore

PathLike = str | Path


class OpenProject:
    """Follows edits to `project.toml`, decisions in the log, and damage to the cache.

    A `passive` one leaves slow work to a worker.
    """

    def __init__(
        self,
        folder: PathLike,
        progress: Progress = silent,
        device: str | None = None,
        passive: bool = False,
    ) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self.progress, self.device, self.passive = progress, device, passive
        unfinished.check(self.folder)
        settings_file.load(self.folder).changed({"device": device or "auto"})
        self.store = Store(self.folder)
        self._lock = threading.RLock()
        self._open: tuple[object, SignalStore] | None = None
        self._checked: object = None
        self.memo = Memo()
        """Results that are of no use once `signals` has been opened afresh."""

    @property
    def signals(self) -> SignalStore:
        """The signal store, opened afresh whenever the settings or the cache have changed."""
        with self._lock:
            state = stamp(self.folder / settings_file.FILE_NAME), self.store.fact(DECIDED)
            if self._open is None or self._open[0] != state or not self._open[1].is_intact():
                unfinished.check(self.folder)
                how = self.progress, self.device, self.passive, partial(rosters.follow, self.store)
                settings, edits = settings_file.load(self.folder), class_log.edits(self.store)
                self._open = state, open_signals(self.folder, settings, *how, edits)
                self.memo = Memo()
            return self._open[1]

    @property
    def dataset(self) -> Dataset:
        return self.signals.dataset

    @property
    def settings(self) -> Settings:
        return self.signals.settings

    def ready(self) -> SignalStore:
        """Return the signal store, having tried the model if the classes are not known without."""
        try_model(signals := self.signals)
        return signals

    def queue(
        self, kind: QueueKind, split: str | None = None, method: str | None = None
    ) -> ReviewQueue:
        """Return a queue: by default over its usual split, and ranked as the settings say."""
        split = split or kind.splits[0]
        if obstacle := queue_obstacle(self.dataset, kind, split):
            raise DlprioError(obstacle)
        if method is None:
            method = getattr(self.settings.review, f"{kind.name}_method", DEFAULT_METHOD)
        ranker = ranker_named(self.dataset.task, kind, method)
        self._check_changes()
        with self._lock:
            form = ReviewQueue if kind.find else LabellingQueue
            make = partial(form, self.signals, self.store, split, ranker)
            return self.memo.get((kind, split, ranker.name), None, make)

    def labelling(self) -> LabellingQueue:
        return cast(LabellingQueue, self.queue(LABELS))

    def labelling_in_use(self) -> LabellingQueue | None:
        return self.labelling() if is_labelling(self.ready().dataset, self.store) else None

    def outputs(self, split: str) -> Outputs | None:
        """Return the model's outputs, or the head's where those take their place."""
        if is_predicted_by_head(signals := self.ready(), self.store, split):
            return self.labelling().outputs()
        return signals.lookup(OUTPUTS, split, compute=True)

    def _check_changes(self) -> None:
        """Take no verdict while it is undecided what the earlier ones mean."""
        with suppress(NotReadyError):
            signals = self.ready()
            state = signals, signals.dataset.classes, signals.dataset.splits
            if state != self._checked:
                detaching.check_sweeping(signals, self.store)
                self._checked = state

    def settled(self) -> SignalStore:
        """Return the signal store, unless it is undecided what the verdicts so far mean."""
        self._check_changes()
        return self.ready()

    def queues(self, method: str | None = None) -> list[ReviewQueue]:
        """Return the searches that the project has in use."""
        return [self.queue(*pair, method) for pair in queues_in_use(self.ready(), self.store)]

    def batch_source(self, batch: Batch) -> BatchSource:
        """Return what served a batch."""
        if batch.queue in QUEUE_KINDS:
            queue = self.queue(QUEUE_KINDS[batch.queue], batch.split)
            return RankedBatches(EarlyQueue.of(queue) or queue)
        return unranked_sources()[batch.queue](self.signals, self.store, batch.split)


def unranked_sources() -> dict[str, type[BatchSource]]:
    """Return by their queue's name the sources of batches that no ranker chooses."""
    sources: list[type[BatchSource]] = [Adjudication, *SOURCES_SLOT.parts()]
    return {source.name: source for source in sources}
