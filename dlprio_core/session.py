"""An open project folder: what the pages, the command line and `Project` all work through.

A session keeps the signals, the store and the queues open and current, and hands them to each
operation in the state that it needs. The operations themselves are in the packages below.
"""

import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import pandas as pd

from dlprio_core import exchange
from dlprio_core.core import settings as settings_file
from dlprio_core.core.errors import DlprioError, NotReadyError
from dlprio_core.core.files import stamp
from dlprio_core.core.memo import Memo
from dlprio_core.core.progress import Progress, silent
from dlprio_core.core.queue_kinds import FAILURES, LABELS, QUEUE_KINDS, QueueKind, queue_kind
from dlprio_core.core.settings import SPLITS, Settings, stored_path
from dlprio_core.data.dataset import Dataset
from dlprio_core.exchange import report
from dlprio_core.exchange.importing import Imported, import_answers
from dlprio_core.exchange.report import Findings
from dlprio_core.exchange.request import Request
from dlprio_core.insights import preflight
from dlprio_core.insights.checks import warnings_for
from dlprio_core.insights.drift import Drift, drift
from dlprio_core.learning import adopting, rounds, versions
from dlprio_core.learning.repair import Repair, repair
from dlprio_core.learning.rounds import Round
from dlprio_core.models.loading.spec import FORMS, stored_code
from dlprio_core.ranking.registry import DEFAULT_METHOD, ranker_named
from dlprio_core.review import detaching, listing, scans
from dlprio_core.review.audits import exposure
from dlprio_core.review.batches.adjudication import Adjudication
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.batches.source import SOURCES_SLOT, BatchSource
from dlprio_core.review.changes import class_log, rosters
from dlprio_core.review.labelling.queue import LabellingQueue
from dlprio_core.review.queues.availability import (
    first_queue,
    is_labelling,
    is_predicted_by_head,
    queue_obstacle,
    queues_in_use,
)
from dlprio_core.review.queues.early import EarlyQueue
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.storage import unfinished
from dlprio_core.review.storage.store import DECIDED, Batch, Store
from dlprio_core.signals import scanning
from dlprio_core.signals.cluster import connected
from dlprio_core.signals.encoders.candidates import is_named
from dlprio_core.signals.opening import open_signals, refresh, try_model
from dlprio_core.signals.outputs import OUTPUTS, Outputs
from dlprio_core.signals.space import SPACE
from dlprio_core.signals.store import SignalStore
from dlprio_core.simulation.comparison import Comparison, compare
from dlprio_core.simulation.truth import truth_of

log = logging.getLogger("dlprio")
PathLike = str | Path


class Session:
    """An open project, with all that dlprio's own pages and commands need. Not public.

    It follows edits to `project.toml`, and damage to the cache.
    A `passive` session leaves slow work to a worker.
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

    @classmethod
    def create(
        cls,
        folder: PathLike,
        changes: dict[str, Any],
        progress: Progress = silent,
        device: str | None = None,
    ) -> "Session":
        """Make a project. If its sources or model are refused, nothing is left behind."""
        with unfinished.creating(folder) as root:
            _try_and_save(root, Settings().changed(changes), progress, device)
            session = cls(root, progress, device)
            detaching.check_sweeping(session.signals, session.store)
            exposure.meet_own(session.signals, session.store)
        return session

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

    def configure(self, changes: dict[str, Any]) -> None:
        """Change the data or the model. The settings stay as they were unless the new ones work."""
        with suppress(DlprioError):  # the present settings may be the ones that do not work
            exposure.keep_own(self.ready(), self.store)
        _try_and_save(self.folder, self.settings.changed(changes), self.progress, self.device)

    def set(self, changes: dict[str, Any]) -> None:
        """Change settings that need no trial."""
        settings_file.save(self.folder, self.settings.changed(changes))

    def decide(self, keep_by_id: bool = False, detach: bool = False) -> None:
        """Keep by id, or let go, the verdicts that the sources' present state would detach."""
        if (keep_by_id or detach) and not self.passive:
            refresh(self.signals)
        if keep_by_id:
            detaching.decide(self.signals, self.store, "keep")
        if detach:
            detaching.decide(self.signals, self.store, "detach")

    def scan(self, mutants: bool = False, ray: str | None = None, first: str = "") -> None:
        """Compute the signals, starting with the `first` split: by default the first queue's."""
        signals = self.signals
        if ray:
            with connected(ray) as signals.cluster:
                try:
                    return self.scan(mutants, first=first)
                finally:
                    signals.cluster = None
        scans.scan(signals, self.store, mutants, first)
        _warn(warnings_for(signals))
        question = detaching.open_question(signals, self.store)
        _warn([question] if question else detaching.notices(signals, self.store))

    def refine(self) -> None:
        """Take the second look, which may last `embedder.minutes`. A scan must have come first."""
        scanning.refine(self.ready())

    def vouch(self) -> None:
        """Take the engineer's word that the present model has learnt no verdict on the pool."""
        if (version := exposure.meet_own(self.ready(), self.store)) is None:
            raise DlprioError(
                "This project has no model with a pool, so there is none to vouch for."
            )
        exposure.vouch(self.store, version)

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

    def drift(self) -> Drift | None:
        return drift(self.ready(), self.store, self.memo)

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

    def report(self, out: PathLike | None = None) -> Path:
        return report.write(self.findings(), Path(out).expanduser() if out else self.folder)

    def findings(self) -> Findings:
        queues, labelling = self.queues(DEFAULT_METHOD), self.labelling_in_use()
        if not queues and not labelling:
            raise DlprioError("This project has nothing to report on: no predictions or labels.")
        for queue in filter(None, [*queues, labelling]):
            queue.signals.lookup(SPACE, queue.split, compute=True)
        return Findings(queues, labelling, self.drift())

    def add_version(
        self,
        model: str | None = None,
        weights: PathLike | None = None,
        outputs: PathLike | None = None,
        title: str = "",
        held_out: bool = False,
    ) -> None:
        """Keep another model's predictions on the pool, to hold against the same verdicts."""
        signals = self.queue(FAILURES).signals
        added = versions.add(signals, self.store, model, weights, outputs, title)
        if held_out:
            exposure.vouch(self.store, added)

    def simulate(
        self,
        queue: str,
        split: str | None = None,
        truth: PathLike | None = None,
        methods: Sequence[str] = (),
        labelled: float = 0,
        budget: int | None = None,
    ) -> Comparison:
        """Replay methods against known truth, and keep the result for the Compare page."""
        live = self.queue(queue_kind(queue), split, DEFAULT_METHOD)
        path = Path(truth) if truth else None
        known = truth_of(live.dataset, live.kind, live.split, path, labelled)
        rankers = [ranker_named(live.dataset.task, live.kind, n) for n in dict.fromkeys(methods)]
        if scanning.needs_scan(live.signals):
            self.scan()
        return compare(live, rankers, known, budget)

    def repair(
        self, truth: PathLike | None = None, epochs: int | None = None, out: PathLike | None = None
    ) -> Repair:
        paths = [Path(path).expanduser() if path else None for path in (truth, out)]
        return repair(self.ready(), self.store, paths[0], epochs, paths[1])

    def train(
        self, epochs: int | None = None, control: bool = False, moment: float | None = None
    ) -> Round:
        from dlprio_core.learning.training import train  # it imports torch

        self.check_exportable()
        return train(self.settled(), self.store, epochs, control, moment)

    def adopt(self, number: int | None) -> None:
        """Make a round the project's model; or, with None, the one that it had before any."""
        if number is None:
            adopting.go_back(self.signals, self.store)
        else:
            adopting.adopt(self.settled(), self.store, rounds.numbered(self.folder, number))
        self.scan()

    def drop(self, number: int) -> None:
        if (one := rounds.numbered(self.folder, number)).is_adopted(self.settings):
            self.adopt(None)
        rounds.delete(one)

    def export(
        self,
        out: PathLike,
        format: str | None = None,
        overwrite: bool = False,
        split: str | None = None,
        queue: str | None = None,
        top: int | None = None,
    ) -> list[Path]:
        ranked, out = None, Path(out).expanduser()
        exporter = exchange.exporter_for(self.dataset, format, out)
        if exporter.applies_verdicts:
            self.check_exportable()
        if exporter.of_queue:
            ranked = self.queue(
                queue_kind(queue) if queue else first_queue(self.dataset, split), split
            )
        elif queue or top is not None:
            raise DlprioError("Only the label-studio format exports a queue.")
        with suppress(DlprioError):  # the log can be exported even if the model has gone
            self.ready()
        request = Request(self.signals, self.store, out, split, ranked, top)
        return exchange.export(request, exporter, overwrite)

    def check_exportable(self) -> None:
        """Stop an export that would leave verdicts out unasked, and say which it does leave out."""
        if question := detaching.open_question(self.ready(), self.store):
            raise question
        _warn(detaching.notices(self.signals, self.store))

    def import_answers(
        self, file: PathLike, split: str | None = None, annotator: str | None = None
    ) -> Imported:
        self._check_changes()
        exposure.meet_own(self.signals, self.store)
        return import_answers(self.signals, self.store, Path(file).expanduser(), split, annotator)

    def verdicts(self) -> pd.DataFrame:
        """Return each annotator's current answer on each item."""
        return listing.current_answers(self.ready, self.store)


def _warn(messages: Iterable[object]) -> None:
    for message in messages:
        log.warning("%s", message)


def _try_and_save(folder: Path, settings: Settings, progress: Progress, device: str | None) -> None:
    """Read the sources and try the model with these settings, and only then save them."""
    if settings.model.weights and not settings.model.spec:
        raise DlprioError("Weights need a model to go into. Give the model as file.py:name.")
    trial = open_signals(folder, settings, progress, device)
    _ = trial.model.spec, trial.model.loss, trial.dataset.modality
    refresh(trial)
    for split in trial.dataset.split_names:
        trial.lookup(OUTPUTS, split)  # checks any outputs that the source brings
    if is_named(trial.dataset):
        preflight.time_embedder(trial)
    settings_file.save(folder, settings)
    trial.dataset.tidy()


def source_changes(folder: PathLike, given: Mapping[str, object]) -> dict[str, Any]:
    """Turn a user's paths to sources and code into settings that work from any folder."""
    root = Path(folder).expanduser()
    for name, value in given.items():
        if not isinstance(value, str | Path | None):
            raise DlprioError(f"`{name}` is a {type(value).__name__}, but must be a path.")

    def stored(name: str) -> str:
        return stored_path(str(given[name]), root) if given.get(name) else ""

    model = {"weights": stored("weights")}
    for setting in FORMS:
        text = given.get("model" if setting == "spec" else setting)
        model |= stored_code(setting, str(text or ""), root)
    splits = {
        name: {"source": stored(name)}
        | {key: stored(f"{name}_{key}") for key in ("labels", "predictions")}
        for name in SPLITS
    }
    return {**splits, "model": model}


def unranked_sources() -> dict[str, type[BatchSource]]:
    """Return by their queue's name the sources of batches that no ranker chooses."""
    sources: list[type[BatchSource]] = [Adjudication, *SOURCES_SLOT.parts()]
    return {source.name: source for source in sources}
