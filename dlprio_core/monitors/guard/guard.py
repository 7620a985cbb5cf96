"""A guard for production: a model whose every prediction comes with a monitor verdict."""

import logging
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from dlprio_core.core.arrays import FloatArray, softmax
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data.outputs import is_normalised
from dlprio_core.monitors.boxes import ACCEPTED, REJECTED, UNCERTAIN
from dlprio_core.monitors.guard.feeding import Feeder
from dlprio_core.monitors.guard.flagged import FlaggedLog
from dlprio_core.monitors.guard.inputs import Inputs
from dlprio_core.monitors.guard.recognising import Recogniser
from dlprio_core.monitors.guard.saved import Saved
from dlprio_core.monitors.guard.surges import Surges
from dlprio_core.monitors.manipulations import manipulation_named
from dlprio_core.monitors.policing import Relation, checked, equal
from dlprio_core.monitors.relations import BuiltIn, relation

log = logging.getLogger("dlprio")
ROUNDING = 1e-5
"""Outputs change in their last bits with the size of a batch, and the boxes allow for that."""
MonitorVerdict = Literal["accept", "uncertain", "reject"]
VERDICTS: tuple[MonitorVerdict, ...] = get_args(MonitorVerdict)


@dataclass(frozen=True, eq=False)
class Result:
    prediction: Any
    """A class's name, or a regression's values."""
    verdict: MonitorVerdict
    reason: str
    probabilities: FloatArray | None
    policed: bool
    broken: tuple[str, ...]
    """The names of the relations that did not hold."""


def _suited(given: Relation, saved: Saved) -> Relation:
    """Give a built-in relation the project's tolerance, unless it has its own."""
    change = given.manipulate
    if not isinstance(change, BuiltIn):
        return given
    if saved.modality and (kind := manipulation_named(change.name).modality) != saved.modality:
        raise DlprioError(f"{change.name} is for {kind}, but this guard is for {saved.modality}.")
    if given.holds is not equal:
        return given
    return replace(relation(change.name, change.strength, **saved.matching), name=given.name)


class Guard:
    """Call it as you would the model, with one input or a batch. Any thread may."""

    def __init__(
        self,
        file: str | Path,
        model: Callable[..., Any],
        *,
        prepare: Callable[[Any], Any] | None = None,
        police: float = 1.0,
        relations: Relation | Iterable[Relation] = (),
        log: str | Path | None = None,
        most_logged: int = 10_000,
    ) -> None:
        if not isinstance(police, int | float) or not 0 <= police <= 1:
            raise DlprioError(f"`police` is {police!r}, but must be a share of calls from 0 to 1.")
        self._saved = saved = Saved.load(Path(file).expanduser())
        self._feeder, self._share = Feeder(saved, model, prepare), police
        self._inputs = Inputs(saved, self._feeder.device)
        self._recogniser = Recogniser(Path(file), saved, self._feeder, self._inputs)
        self._boxes = saved.boxes and saved.boxes.padded(ROUNDING)
        self._surges, self._warned = Surges(), False
        own = {each.name: _suited(each, saved) for each in checked(relations)}
        self._relations = own | {
            name: relation(name, strength, **saved.matching)
            for name, strength in saved.relations.items()
            if strength is not None and name not in own
        }
        if police and (lacking := saved.relations.keys() - self._relations.keys()):
            raise DlprioError(
                f"{file} names your own relations ({', '.join(sorted(lacking))}), but holds no "
                "code. Pass them as `relations`."
            )
        if (own or log) and not saved.modality:
            raise DlprioError(
                "This guard's project had no inputs, so it can neither police nor log."
            )
        self._log = FlaggedLog(Path(log).expanduser(), saved, most_logged) if log else None
        self._random = random.Random()  # its own, so that a caller's seeded stream is left alone

    def __call__(self, inputs: Any) -> Any:
        """Return a Result for one input, or a list of them for a batch."""
        groups, single = self._inputs.groups(inputs)
        policed = bool(self._relations) and self._random.random() < self._share
        results: dict[int, Result] = {}
        for positions, batch in groups:
            judged = self._judge(batch, policed)
            results |= zip(positions or range(len(judged)), judged, strict=True)
        return results[0] if single else [results[position] for position in range(len(results))]

    def _said(self, scores: FloatArray) -> list[Any]:
        classes = self._saved.classes
        return [classes[index] for index in scores.argmax(axis=1)] if classes else list(scores)

    def _police(self, batch: Any, said: list[Any], broken: list[list[str]]) -> bool:
        """Add each item's broken relations, and return whether every relation ran."""
        whole = True
        for name, each in self._relations.items():
            try:
                for rows, follow_ups in self._inputs.follow_ups(each, batch):
                    after = self._said(self._feeder.scores(self._feeder.run(follow_ups)[0]))
                    for row, other in zip(rows, after, strict=True):
                        given = self._inputs.item(batch, row) if each.moves else None
                        if not each.kept(given, said[row], other):
                            broken[row].append(name)
            except Exception as error:  # the prediction stands, and the caller is waiting for it
                log.warning("A call could not be policed by %s: %s", name, describe(error))
                whole = False
        return whole

    def _watch(self, scores: FloatArray, features: FloatArray | None) -> list[tuple[int, str]]:
        """Return each item's monitor verdict and its reason, before any relation has run."""
        saved, boxes, predicted = self._saved, self._boxes, scores.argmax(axis=1)
        if features is not None and (saved.layer == "features" or self._recogniser.knows_features):
            layer, vectors = "features", features
        else:
            layer, vectors = "logits", scores
            self._notice_softmax(scores)
        if boxes:
            rows = zip(boxes.verdicts(vectors, predicted).tolist(), vectors, predicted, strict=True)
            return [(code, boxes.reason(vector, own, code, layer)) for code, vector, own in rows]
        if not saved.limits:
            return [(ACCEPTED, "")] * len(scores)
        noun = "outputs" if layer == "logits" else layer
        judged = saved.limits[layer].judge(scores, vectors, noun)
        self._surges.add(len(judged), sum(code == REJECTED for code, _ in judged))
        return judged

    def _notice_softmax(self, scores: FloatArray) -> None:
        saved = self._saved
        boxes = saved.limits["logits"].boxes if saved.limits else saved.boxes
        if boxes and not saved.normalised and not self._warned and is_normalised(scores, 1e-5):
            self._warned = True
            log.warning(
                "The model gives probabilities, but the boxes were built on logits and will reject "
                "nearly everything. Give the guard the model without its softmax."
            )

    def _judge(self, batch: Any, policed: bool) -> list[Result]:
        saved = self._saved
        outputs, features = self._feeder.run(batch)
        scores = self._feeder.scores(outputs)
        self._recogniser.check_call(self._feeder.own_scores(outputs), features)
        said, watched = self._said(scores), self._watch(scores, features)
        broken = [list[str]() for _ in said]
        policed = policed and self._police(batch, said, broken)
        with np.errstate(invalid="ignore"):
            probabilities = softmax(scores) if saved.classes else None
        results = []
        for row, (code, first_reason) in enumerate(watched):
            reasons = [first_reason] if first_reason else []
            if broken[row]:
                changes = f"Its prediction changes under: {', '.join(broken[row])}."
                reasons = [changes] if code == ACCEPTED else [changes, *reasons]
                code = max(code, UNCERTAIN)
            if not np.isfinite(scores[row]).all():
                reasons, code = ["The model's outputs hold NaN or infinity."], REJECTED
            reason = " ".join(reasons) or ("Every relation holds." if policed else "Not policed.")
            own = None if probabilities is None else probabilities[row]
            results.append(Result(said[row], VERDICTS[code], reason, own, policed, (*broken[row],)))
            if self._log and code != ACCEPTED:
                facts = {"monitor": VERDICTS[code], "broken": " ".join(broken[row])}
                self._log.add(partial(self._inputs.item, batch, row), facts)
        return results
