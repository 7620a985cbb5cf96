"""An open project folder: what the pages, the command line and `Project` all work through."""

import logging
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from dlprio_core import exchange
from dlprio_core.core import settings as settings_file
from dlprio_core.core.answers import decode
from dlprio_core.core.errors import DlprioError, NotReadyError
from dlprio_core.core.files import stamp
from dlprio_core.core.progress import Progress, silent
from dlprio_core.core.settings import FINDS, SPLITS, Settings, stored_path
from dlprio_core.exchange import report
from dlprio_core.exchange.importing import Imported, import_answers
from dlprio_core.exchange.request import Request
from dlprio_core.insights.checks import warnings_for
from dlprio_core.learning import versions
from dlprio_core.learning.repair import Repair, repair
from dlprio_core.models.loading.spec import FORMS, stored_code
from dlprio_core.monitors import guard_export
from dlprio_core.monitors.guard.saved import Saved
from dlprio_core.numerics import device as devices
from dlprio_core.ranking import find_ranker
from dlprio_core.review.audits import exposure
from dlprio_core.review.changes import detaching, renaming, rosters
from dlprio_core.review.queues.ranked import DEFAULT_SPLITS, Desk
from dlprio_core.review.storage import unfinished
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import Ledger
from dlprio_core.signals.cluster import connected
from dlprio_core.signals.workspace import Workspace
from dlprio_core.simulation.comparison import Comparison
from dlprio_core.simulation.replay import simulate
from dlprio_core.simulation.truth import find_truth
from dlprio_core.traces import guided, tracing
from dlprio_core.traces.fuzzing import Guide

log = logging.getLogger("dlprio")
PathLike = str | Path
PATHS = "train pool train_labels pool_labels model weights transform tokenizer loss".split()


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
        self._open: tuple[object, Workspace] | None = None
        self._checked: object = None
        self._desks: dict[tuple[str, str, str], Desk] = {}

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
            _adopt(root, Settings().changed(changes), progress, device)
            session = cls(root, progress, device)
            detaching.check_sweeping(session.workspace, session.store)
            exposure.meet_own(session.workspace, session.store)
        return session

    @property
    def workspace(self) -> Workspace:
        with self._lock:
            state = stamp(self.folder / settings_file.FILE_NAME), self.store.fact(detaching.DECIDED)
            if self._open is None or self._open[0] != state or not self._open[1].is_intact():
                unfinished.check(self.folder)
                settings = settings_file.load(self.folder)
                follow = partial(rosters.follow, self.store)
                workspace = Workspace(
                    self.folder, settings, self.progress, self.device, self.passive, follow
                )
                self._open, self._desks = (state, workspace), {}
            return self._open[1]

    def configure(self, changes: dict[str, Any]) -> None:
        """Change the data or the model. The settings stay as they were unless the new ones work."""
        with suppress(DlprioError):  # the present settings may be the ones that do not work
            exposure.keep_own(self.workspace, self.store)
        _adopt(self.folder, self.workspace.settings.changed(changes), self.progress, self.device)

    def set(self, changes: dict[str, Any]) -> None:
        """Change settings that need no trial."""
        settings_file.save(self.folder, self.workspace.settings.changed(changes))

    def decide(self, keep_by_id: bool = False, detach: bool = False) -> None:
        """Keep by id, or let go, the verdicts that the sources' present state would detach."""
        if (keep_by_id or detach) and not self.passive:
            self.workspace.refresh()
        if keep_by_id:
            detaching.decide(self.workspace, self.store, "keep")
        if detach:
            detaching.decide(self.workspace, self.store, "detach")

    def scan(self, mutants: bool = False, ray: str | None = None) -> None:
        workspace = self.workspace
        if ray:
            with connected(ray) as workspace.cluster:
                try:
                    return self.scan(mutants)
                finally:
                    workspace.cluster = None
        if not workspace.split_names:
            raise DlprioError("This project has no data. Set train.source or pool.source.")
        if workspace.device != "auto":
            devices.accelerator(workspace.device)
        workspace.refresh()
        detaching.check_sweeping(workspace, self.store)
        workspace.scan(["mutants"] if mutants else [])
        if mutants:
            workspace.signal("mutants", "train")
        exposure.keep_own(workspace, self.store)
        renaming.remember(workspace, self.store)  # now with the predictions
        for warning in warnings_for(workspace):
            log.warning("%s", warning)
        if question := detaching.open_question(workspace, self.store):
            log.warning("%s", question)
        else:
            self._warn_of_detached()

    def vouch(self) -> None:
        """Take the engineer's word that the present model has learnt no verdict on the pool."""
        if (version := exposure.meet_own(self.workspace, self.store)) is None:
            raise DlprioError(
                "This project has no model with a pool, so there is none to vouch for."
            )
        exposure.vouch(self.store, version)

    def desk(self, queue: str, split: str | None = None, method: str | None = None) -> Desk:
        workspace = self.workspace
        chosen = getattr(workspace.settings.review, f"{queue}_method", "fused")
        ranker = find_ranker(queue, chosen if method is None else method)
        split = split or DEFAULT_SPLITS[queue]
        if split not in SPLITS or (queue, split) == ("failures", "train"):
            allowed = '"pool"' if queue == "failures" else '"train" or "pool"'
            raise DlprioError(f'The {queue} queue searches {allowed}, not "{split}".')
        if queue == "failures" and workspace.regression:
            raise DlprioError("This task is a regression, so it has only the faults queue.")
        if queue == "faults" and not workspace.split(split).has_labels:
            raise DlprioError(f"The {split} split has no labels, so it can have no faults.")
        workspace.split(split)
        self._check_changes()
        with self._lock:
            key = (queue, split, ranker.name)
            if key not in self._desks:
                self._desks[key] = Desk(workspace, self.store, queue, split, ranker)
            return self._desks[key]

    def _check_changes(self) -> None:
        """Take no verdict while it is undecided what the earlier ones mean."""
        workspace = self.workspace
        with suppress(NotReadyError):
            state = workspace, workspace.classes, list(map(workspace.split, workspace.split_names))
            if state != self._checked:
                detaching.check_sweeping(workspace, self.store)
                self._checked = state

    def desks(self, method: str | None = None) -> list[Desk]:
        """The project's queues. Faults in the pool count once somebody looks for them."""
        workspace = self.workspace
        names = [name for name in workspace.split_names if not workspace.obstacle("outputs", name)]
        labelled = [name for name in names if workspace.split(name).has_labels]
        wanted = [("failures", "pool")] if "pool" in names and not workspace.regression else []
        for name in labelled:
            if name == "train" or self.store.batches("faults", name) or not wanted:
                wanted.append(("faults", name))
        return [self.desk(queue, split, method) for queue, split in wanted]

    def report(self, out: PathLike | None = None) -> Path:
        if not (desks := self.desks("fused")):
            raise DlprioError("This project has nothing to report on: no predictions or labels.")
        return report.write(desks, Path(out).expanduser() if out else self.folder)

    def build_traces(self, k: int | None = None, m: int | None = None) -> Workspace:
        """The workspace of the traced model. `k` and `m` become the project's, if they work."""
        changes = {name: value for name, value in (("k", k), ("m", m)) if value is not None}
        trial = self.workspace.settings.changed({"traces": changes})
        traced = self.workspace.under(trial).traced
        traced.reload_model()
        tracing.build(traced)
        if changes:
            self.set({"traces": changes})
        return self.workspace.traced

    def fuzz(self, seconds: float, seeds: int, guide: Guide) -> guided.Curve:
        tracing.check_traceable(self.workspace.traced)
        return guided.fuzz(self.workspace.traced, self.store, seconds, seeds, guide)

    def export_guard(self, out: PathLike) -> Saved:
        return guard_export.export(self.workspace, self.store, Path(out).expanduser())

    def add_version(
        self,
        model: str | None = None,
        weights: PathLike | None = None,
        outputs: PathLike | None = None,
        title: str = "",
        held_out: bool = False,
    ) -> None:
        """Keep another model's predictions on the pool, to hold against the same verdicts."""
        workspace = self.desk("failures").workspace
        if outputs and (model or weights):
            raise DlprioError(
                "Give the other version's outputs, or its model and weights; not both."
            )
        workspace.signal("outputs", "pool")
        exposure.keep_own(workspace, self.store)
        if outputs:
            added = versions.add_outputs(workspace, self.store, Path(outputs).expanduser(), title)
        else:
            changes = stored_code("spec", model, self.folder) if model else {}
            changes["weights"] = stored_path(weights, self.folder) if weights else ""
            added = versions.add_model(workspace, self.store, changes, title)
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
        desk, path = self.desk(queue, split, "fused"), Path(truth) if truth else None
        known = find_truth(desk.workspace, queue, desk.split, path, labelled)
        for name in methods:
            find_ranker(queue, name)
        if desk.workspace.missing():
            self.scan()
        setting = path.name if path else "the pool's own labels"
        setting += f", with {labelled:.0%} labelled at the start" if labelled else ""
        comparison = Comparison.of(desk, simulate(desk, methods, known, budget), setting)
        comparison.save(desk)
        return comparison

    def repair(
        self, truth: PathLike | None = None, epochs: int | None = None, out: PathLike | None = None
    ) -> Repair:
        paths = [Path(path).expanduser() if path else None for path in (truth, out)]
        return repair(self.workspace, self.store, paths[0], epochs, paths[1])

    def export(
        self,
        out: PathLike,
        format: str | None = None,
        overwrite: bool = False,
        split: str | None = None,
        queue: str | None = None,
        top: int | None = None,
    ) -> list[Path]:
        desk, workspace = None, self.workspace
        if format not in ("verdicts", "label-studio"):
            self.check_exportable()
        if format == "label-studio":
            has_pool = "pool" in workspace.split_names and split != "train"
            desk = self.desk(queue or ("failures" if has_pool else "faults"), split)
        elif queue or top is not None:
            raise DlprioError("Only the label-studio format exports a queue.")
        request = Request(workspace, self.store, Path(out).expanduser(), split, desk, top)
        return exchange.export(request, format, overwrite)

    def check_exportable(self) -> None:
        """Stop an export that would leave verdicts out unasked, and say which it does leave out."""
        if question := detaching.open_question(self.workspace, self.store):
            raise question
        self._warn_of_detached()

    def _warn_of_detached(self) -> None:
        for notice in detaching.notices(self.workspace, self.store):
            log.warning("%s", notice)

    def import_answers(
        self, file: PathLike, split: str | None = None, annotator: str | None = None
    ) -> Imported:
        self._check_changes()
        exposure.meet_own(self.workspace, self.store)
        return import_answers(self.workspace, self.store, Path(file).expanduser(), split, annotator)

    def verdicts(self) -> pd.DataFrame:
        workspace, rows = self.workspace, []
        for name in (*SPLITS, FINDS):
            stored = self.store.verdicts(name)
            if stored.empty:
                continue
            try:
                split, classes = workspace.split(name), workspace.classes
            except DlprioError:  # the sources are out of reach, but the verdicts are not
                latest = stored.drop_duplicates(["item_id", "annotator"], keep="last").itertuples()
                rows += [(name, v.item_id, v.annotator, decode(v.kind, v.value)) for v in latest]
                continue
            ledger = Ledger.read(workspace, self.store, name)
            if notice := detaching.notice(name, len(ledger.detached)):
                log.warning("%s", notice)
            for v in ledger.current.itertuples():
                answer = classes[v.code] if v.kind == "class" else decode(v.kind, v.value)
                rows.append((name, split.ids[v.row], v.annotator, answer))
        return pd.DataFrame(rows, columns=["split", "id", "annotator", "answer"], dtype=object)


def _adopt(folder: Path, settings: Settings, progress: Progress, device: str | None) -> None:
    """Read the sources and try the model with these settings, and only then save them."""
    if settings.model.weights and not settings.model.spec:
        raise DlprioError("Weights need a model to go into. Give the model as file.py:name.")
    trial = Workspace(folder, settings, progress, device)
    _ = trial.model, trial.loss, trial.modality
    trial.reload_model()
    for split in trial.split_names:
        trial.labels(split)
        trial.find("outputs", split)  # checks any outputs that the source brings
    settings_file.save(folder, settings)
    trial.tidy()


def source_changes(folder: PathLike, given: Mapping[str, object]) -> dict[str, Any]:
    """Any of PATHS as a user gives them, turned into settings that work from any folder."""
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
    splits = {name: {"source": stored(name), "labels": stored(f"{name}_labels")} for name in SPLITS}
    return {**splits, "model": model}
