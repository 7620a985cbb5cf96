"""Giving a ranker its evidence, and keeping its latest ranking."""

import json
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import DlprioError, NotReadyError
from dlprio_core.core.files import array_key, key_of, replacing
from dlprio_core.numerics.threads import one_thread
from dlprio_core.ranking import STAND_INS
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking, Reasons, is_open
from dlprio_core.signals import SIGNALS
from dlprio_core.signals.workspace import Workspace

VERSION = 1
_DAMAGE = (OSError, EOFError, ValueError, KeyError, BadZipFile)


@dataclass(frozen=True)
class Fit:
    ranking: Ranking
    verdicts: int
    """How many verdicts it learnt from."""
    evidence_key: str
    answers_key: str


def why_unavailable(workspace: Workspace, split: str, ranker: Ranker) -> str | None:
    if workspace.regression and not ranker.regression:
        return "it is for classes, and this task is a regression"
    for name in ranker.required(workspace.settings):
        if reason := workspace.obstacle(name, split):
            return f"it needs {SIGNALS[name].title} for the {split} split, but {reason}"
    return None


def check_available(workspace: Workspace, split: str, ranker: Ranker) -> None:
    if reason := why_unavailable(workspace, split, ranker):
        raise DlprioError(f"The method {ranker.name} is unavailable: {reason}.")


class Fitter:
    """Fits one ranker to one split. A slow ranker's fit is also kept on disk, for the app."""

    def __init__(
        self,
        workspace: Workspace,
        queue: str,
        split: str,
        ranker: Ranker,
        labels: Callable[[], IntArray],
        folder: Path,
    ) -> None:
        self.workspace, self.queue, self.split, self.ranker = workspace, queue, split, ranker
        self._labels, self._path = labels, folder / f"{queue}-{split}-{ranker.name}.npz"
        self._last: Fit | None = None
        self._memory: tuple[str, dict[str, Any]] = ("", {})

    def _evidence(self, answers: IntArray) -> tuple[Evidence, str]:
        workspace, split = self.workspace, self.split
        signals = {}
        for name in self.ranker.required(workspace.settings):
            if (arrays := workspace.find(name, split, compute=True)) is not None:
                signals[name] = arrays
            else:
                check_available(workspace, split, self.ranker)
                raise NotReadyError(f"{self.ranker.title} needs {SIGNALS[name].title} first.")
        for name in self.ranker.optional:
            if (arrays := workspace.find(name, split)) is not None:
                signals[name] = arrays
        settings = workspace.settings
        key = key_of(
            VERSION,
            [workspace.signal_key(name, split) for name in signals],
            workspace.split(split).key,
            workspace.classes,
            settings.bearing_on_results(),
            settings.review.batch_size - settings.review.audits(),
        )
        labels, classes = self._labels(), workspace.classes
        targets = workspace.wanted(split) if workspace.regression else None
        if self._memory[0] != key:
            self._memory = key, _load_memory(self._path, key) if self.ranker.slow else {}
        given = settings, workspace.device, classes, targets, self._memory[1]
        return Evidence(signals, labels, answers, *given), key

    def _answers_key(self, answers: IntArray) -> str:
        if not self.ranker.learns:
            return ""
        rows = np.flatnonzero(~is_open(answers))
        return array_key(np.r_[rows, answers[rows]])

    def _kept(self, evidence_key: str, answers_key: str) -> Fit | None:
        """The latest fit on this evidence, whatever verdicts it had."""
        if self.ranker.slow and not (self._last and self._last.answers_key == answers_key):
            self._last = _load(self._path) or self._last
        return self._last if self._last and self._last.evidence_key == evidence_key else None

    def is_current(self, answers: IntArray) -> bool:
        answers_key = self._answers_key(answers)
        kept = self._kept(self._evidence(answers)[1], answers_key)
        return kept is not None and kept.answers_key == answers_key

    def fit(self, answers: IntArray) -> Fit:
        """The ranking given these verdicts.

        A passive workspace never waits: it gets a slow ranker's last ranking, or a stand-in's.
        """
        try:
            evidence, evidence_key = self._evidence(answers)
        except NotReadyError:
            if self.ranker is STAND_INS[self.queue]:
                raise
            return self._stand_in(answers)
        answers_key = self._answers_key(answers)
        kept = self._kept(evidence_key, answers_key)
        if kept and kept.answers_key == answers_key:
            return kept
        if self.workspace.passive and self.ranker.slow:
            return kept or self._stand_in(answers)
        with one_thread() if self.ranker.learns and not self.ranker.slow else nullcontext():
            ranking = self.ranker.rank(evidence)
        taught = int((~is_open(answers)).sum())
        learnt = self.ranker.learns and ranking.method != STAND_INS[self.queue].name
        self._last = fit = Fit(ranking, taught if learnt else 0, evidence_key, answers_key)
        if self.ranker.slow:
            _save(fit, evidence.memory, self._path)
        return fit

    def _stand_in(self, answers: IntArray) -> Fit:
        ranker = STAND_INS[self.queue]
        where = (self.workspace, self.queue, self.split)
        fit = Fitter(*where, ranker, self._labels, self._path.parent).fit(answers)
        note = f"{ranker.title} ranks until {self.ranker.title} is ready."
        return replace(fit, ranking=replace(fit.ranking, note=note))


def _save(fit: Fit, memory: dict[str, Any], path: Path) -> None:
    ranking = fit.ranking
    reasons = ranking.reasons(np.arange(len(ranking.scores)))
    facts = [ranking.method, ranking.note, fit.verdicts, fit.evidence_key, fit.answers_key]
    with replacing(path) as temporary:
        np.savez(
            temporary,
            facts=json.dumps([list(reasons.templates), *facts]),
            scores=ranking.scores,
            suggested=ranking.suggested,
            numbers=reasons.numbers,
            choice=np.zeros_like(ranking.suggested) if reasons.choice is None else reasons.choice,
            **{f"memory_{name}": array for name, array in memory.items()},
        )


def _load(path: Path) -> Fit | None:
    with suppress(*_DAMAGE), np.load(path) as saved:
        templates, method, note, *facts = json.loads(str(saved["facts"]))
        reasons = Reasons(templates, saved["numbers"], saved["choice"])
        return Fit(Ranking(saved["scores"], saved["suggested"], reasons.of, method, note), *facts)
    return None  # missing or damaged, and so to be fitted again


def _load_memory(path: Path, evidence_key: str) -> dict[str, Any]:
    """A slow ranker's memory is arrays, so that the next worker can start from it."""
    with suppress(*_DAMAGE), np.load(path) as saved:
        if json.loads(str(saved["facts"]))[-2] == evidence_key:
            return {k.removeprefix("memory_"): saved[k] for k in saved if k.startswith("memory_")}
    return {}
