"""What the pages, the command line and `Project` all work through.

A session hands each operation the project in the state that it needs. The operations themselves
are in the packages below.
"""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from dlprio_core import exchange
from dlprio_core.configuring import try_and_save
from dlprio_core.core import settings as settings_file
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.progress import Progress, silent
from dlprio_core.core.queue_kinds import FAILURES, queue_kind
from dlprio_core.core.settings import Settings
from dlprio_core.exchange import report
from dlprio_core.exchange.importing import Imported, import_answers
from dlprio_core.exchange.report import Findings
from dlprio_core.exchange.request import Request
from dlprio_core.insights.checks import warnings_for
from dlprio_core.insights.drift import Drift, drift
from dlprio_core.learning import adopting, rounds, versions
from dlprio_core.learning.repair import Repair, repair
from dlprio_core.learning.rounds import Round
from dlprio_core.open_project import OpenProject, PathLike
from dlprio_core.ranking.registry import DEFAULT_METHOD, ranker_named
from dlprio_core.review import detaching, listing, scans
from dlprio_core.review.audits import exposure
from dlprio_core.review.queues.availability import (
    first_queue,
)
from dlprio_core.review.storage import unfinished
from dlprio_core.signals import scanning
from dlprio_core.signals.cluster import connected
from dlprio_core.signals.opening import refresh
from dlprio_core.signals.space import SPACE
from dlprio_core.simulation.comparison import Comparison, compare
from dlprio_core.simulation.truth import truth_of

log = logging.getLogger("dlprio")


class Session(OpenProject):
    """An open project, with all that dlprio's own pages and commands do to one. Not public."""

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
            try_and_save(root, Settings().changed(changes), progress, device)
            session = cls(root, progress, device)
            detaching.check_sweeping(session.signals, session.store)
            exposure.meet_own(session.signals, session.store)
        return session

    def configure(self, changes: dict[str, Any]) -> None:
        """Change the data or the model. The settings stay as they were unless the new ones work."""
        with suppress(DlprioError):  # the present settings may be the ones that do not work
            exposure.keep_own(self.ready(), self.store)
        try_and_save(self.folder, self.settings.changed(changes), self.progress, self.device)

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

    def drift(self) -> Drift | None:
        return drift(self.ready(), self.store, self.memo)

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
