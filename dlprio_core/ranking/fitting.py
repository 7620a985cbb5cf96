"""Giving a ranker its evidence, and keeping its latest ranking."""

import json
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from dlprio_core.core.answers import Answers
from dlprio_core.core.errors import NotReadyError
from dlprio_core.core.files import array_key, key_of, replacing
from dlprio_core.core.labels import Labels
from dlprio_core.data.dataset import Dataset
from dlprio_core.numerics.threads import one_thread
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking, Reasons
from dlprio_core.ranking.registry import CLUES_SLOT, check_available, queues_of
from dlprio_core.signals.store import SignalStore

VERSION = 2
_DAMAGE = (OSError, EOFError, ValueError, KeyError, TypeError, BadZipFile)


@dataclass(frozen=True)
class Fit:
    ranking: Ranking
    verdicts: int
    """How many verdicts it learnt from."""
    evidence_key: str
    answers_key: str


def rankings_folder(dataset: Dataset) -> Path:
    return dataset.cache / "rankings"


class Fitter:
    """Fits one ranker to one split. A slow ranker's fit is also kept in `folder`, for the app.

    `given` returns the labels that the ranker may see.
    """

    def __init__(
        self,
        signals: SignalStore,
        split: str,
        ranker: Ranker,
        given: Callable[[], Labels],
        folder: Path,
    ) -> None:
        self.signals, self.split, self.ranker, self._given = signals, split, ranker, given
        self._support = queues_of(signals.dataset.task)[ranker.queue]
        self._path = folder / f"{ranker.queue.name}-{split}-{ranker.name}.npz"
        self._last: Fit | None = None
        self._memory: tuple[str, dict[str, Any]] = ("", {})

    def evidence(self, answers: Answers) -> tuple[Evidence, str]:
        """Return all that the ranker gets, and a key of it without the answers."""
        signals, split, ranker = self.signals, self.split, self.ranker
        settings, values = signals.settings, {}
        for signal in ranker.required(settings):
            values[signal] = signals.lookup(signal, split, compute=True)
            if values[signal] is None:
                check_available(signals, split, ranker)
                raise NotReadyError(f"{ranker.title} needs {signal.title} first.")
        sources = CLUES_SLOT.parts() if ranker.takes_clues else []
        sources = [source for source in sources if source.queue == ranker.queue]
        for signal in (*ranker.optional, *(source.signal for source in sources)):
            if (value := signals.lookup(signal, split)) is not None:
                values[signal] = value
        key = key_of(
            VERSION,
            [signals.key(signal, split) for signal in values],
            signals.dataset.split(split).key,
            signals.dataset.class_map.key,
            settings.bearing_on_results(),
            settings.review.batch_size - settings.review.audits(),
        )
        if self._memory[0] != key:
            self._memory = key, _load_memory(self._path, key) if ranker.slow else {}
        sources = [source for source in sources if source.signal in values]
        context = self._support.explain, settings, signals.device, sources, self._memory[1]
        return Evidence(values, self._given(), answers, *context), key

    def _answers_key(self, answers: Answers) -> str:
        if not self.ranker.learns:
            return ""
        rows = np.flatnonzero(~answers.open)
        return key_of(array_key(np.r_[rows, answers.said[rows]]), answers.labels.take(rows).key())

    def _kept(self, evidence_key: str, answers_key: str) -> Fit | None:
        """Return the latest fit on this evidence, whatever verdicts it had."""
        if self.ranker.slow and not (self._last and self._last.answers_key == answers_key):
            self._last = _load(self._path, self._given()) or self._last
        return self._last if self._last and self._last.evidence_key == evidence_key else None

    def is_current(self, answers: Answers) -> bool:
        answers_key = self._answers_key(answers)
        kept = self._kept(self.evidence(answers)[1], answers_key)
        return kept is not None and kept.answers_key == answers_key

    def fit(self, answers: Answers) -> Fit:
        """Return the ranking given these verdicts.

        A passive data set never waits: it gets a slow ranker's last ranking, or the interim one's.
        """
        interim = self._support.interim
        try:
            evidence, evidence_key = self.evidence(answers)
        except NotReadyError:
            if self.ranker is interim:
                raise
            return self._meanwhile(answers)
        answers_key = self._answers_key(answers)
        kept = self._kept(evidence_key, answers_key)
        if kept and kept.answers_key == answers_key:
            return kept
        if self.signals.dataset.passive and self.ranker.slow:
            return kept or self._meanwhile(answers)
        with one_thread() if self.ranker.learns and not self.ranker.slow else nullcontext():
            ranking = self.ranker.rank(evidence)
        learnt = self.ranker.learns and (ranking.method != interim.name or self.ranker is interim)
        taught = int((~answers.open).sum()) if learnt else 0
        self._last = fit = Fit(ranking, taught, evidence_key, answers_key)
        if self.ranker.slow:
            _save(fit, evidence.memory, self._path)
        return fit

    def _meanwhile(self, answers: Answers) -> Fit:
        ranker = self._support.interim
        fit = Fitter(self.signals, self.split, ranker, self._given, self._path.parent).fit(answers)
        note = f"{ranker.title} ranks until {self.ranker.title} is ready."
        return replace(fit, ranking=replace(fit.ranking, note=note))


def _save(fit: Fit, memory: dict[str, Any], path: Path) -> None:
    ranking = fit.ranking
    reasons = ranking.reasons(np.arange(len(ranking.scores)))
    names, suggested = [], np.zeros(0, np.int64)
    if ranking.suggested:
        suggested, names = pd.factorize(ranking.suggested.texts())
    facts = [ranking.method, ranking.note, fit.verdicts, fit.evidence_key, fit.answers_key]
    with replacing(path) as temporary:
        np.savez(
            temporary,
            facts=json.dumps([list(reasons.templates), list(names), *facts]),
            scores=ranking.scores,
            suggested=suggested,
            numbers=reasons.numbers,
            choice=np.zeros(len(ranking.scores), int) if reasons.choice is None else reasons.choice,
            **{f"memory_{name}": array for name, array in memory.items()},
        )


def _load(path: Path, given: Labels) -> Fit | None:
    with suppress(*_DAMAGE), np.load(path) as saved:
        templates, names, method, note, *facts = json.loads(str(saved["facts"]))
        reasons = Reasons(templates, saved["numbers"], saved["choice"])
        suggested = given.parse(names).take(saved["suggested"]) if names else None
        return Fit(Ranking(saved["scores"], suggested, reasons.of, method, note), *facts)
    return None  # missing or damaged, and so to be fitted again


def _load_memory(path: Path, evidence_key: str) -> dict[str, Any]:
    """Read what a slow ranker's last fit left behind, so that this worker can start from it."""
    with suppress(*_DAMAGE), np.load(path) as saved:
        if json.loads(str(saved["facts"]))[-2] == evidence_key:
            return {k.removeprefix("memory_"): saved[k] for k in saved if k.startswith("memory_")}
    return {}
