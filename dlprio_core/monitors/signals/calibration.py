"""How often each relation raises a false alarm, and so which are in force."""

import logging
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import Arrays, IntArray, chunks, softmax
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.monitors.manipulations import MANIPULATIONS
from dlprio_core.monitors.signals import policing
from dlprio_core.signals.base import Signal, SkipSignal
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.training_set import training_obstacle, training_rows

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

log = logging.getLogger("dlprio")
VERSION = 2
MOST_ITEMS, MOST_IN_FORCE = 1000, 4
TOLERATED_ERRORS = 2
"""A regression's values may move by this many times the model's median error."""


def basis(workspace: "Workspace") -> str | None:
    """The split on which the relations are calibrated."""
    return next(filter(workspace.runs_model, workspace.split_names), None)


def is_labelled(workspace: "Workspace") -> bool:
    return basis(workspace) == "train" and not training_obstacle(workspace)


def in_force(workspace: "Workspace", calibration: Arrays) -> list[str]:
    """Those named in the settings. Or, of those that hold, the user's own and the most telling."""
    names, settings = calibration["names"].tolist(), workspace.settings.relations
    if settings.use != "auto":
        for name in set(settings.use) - set(names):
            raise DlprioError(
                f'relations.use: "{name}" is not one of {", ".join(names)}.'
                + did_you_mean(name, names)
            )
        working = [
            name for name, why in zip(names, calibration["problems"], strict=True) if not why
        ]
        return [name for name in working if name in settings.use]
    applied, own = calibration["applied"].sum(axis=0), np.isnan(calibration["strengths"])
    rates = calibration["alarms"].sum(axis=0) / np.maximum(applied, 1)
    mild = [name not in MANIPULATIONS or not MANIPULATIONS[name].geometric for name in names]
    usable = (rates <= settings.false_alarms) & (applied > 0) & (calibration["problems"] == "")
    holding = [k for k in np.lexsort((mild, -rates)) if usable[k]]
    chosen = [k for k in holding if own[k]] + [k for k in holding if not own[k]][:MOST_IN_FORCE]
    return [names[k] for k in sorted(chosen)]


class Calibration(Signal):
    """`alarms` and `applied` (items tried, relations), with the relations' `names`, `strengths`
    (NaN for a user's own) and `problems`; a regression's `tolerance`; and whether the items were
    `known` to be right. It is kept under the split that is its basis."""

    name = "calibration"
    title = "calibrated relations"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        if split != basis(workspace):
            return "no model runs on it" if not workspace.runs_model(split) else "train serves"
        if workspace.settings.relations.use == []:
            return "relations.use is empty"
        settings = workspace.settings.relations
        if workspace.regression and not is_labelled(workspace) and not settings.tolerance:
            return "a regression with no labelled train split needs relations.tolerance"
        try:
            self.recipe(workspace, split)
        except DlprioError as error:  # a mistake in these settings must not stop the queues
            return str(error).rstrip(".")
        return None

    def recipe(self, workspace: "Workspace", split: str) -> object:
        code, settings = policing.own_code(workspace), workspace.settings
        relations = policing.built_in(workspace), code and code.key(), settings.relations.tolerance
        labels = workspace.split(split).labels_key if split == "train" else None
        task = labels, workspace.classes, settings.landmarks
        return VERSION, workspace.model_key, relations, task

    def _right(self, workspace: "Workspace", split: str) -> IntArray:
        rows = training_rows(workspace) if is_labelled(workspace) else np.zeros(0, np.int64)
        predicted = workspace.signal("outputs", split)[workspace.scores][rows].argmax(axis=1)
        return rows if workspace.regression else rows[predicted == workspace.labels(split)[rows]]

    def _rows(self, workspace: "Workspace", split: str) -> tuple[IntArray, float | None]:
        """Items that the model gets right, or failing labels is surest of; and the tolerance."""
        outputs, given = workspace.signal("outputs", split), workspace.settings.relations.tolerance
        scores = outputs[workspace.scores]
        rows: IntArray = np.flatnonzero(~outputs["broken"])
        if workspace.regression and not is_labelled(workspace):
            return rows, given
        if workspace.regression:
            rows = training_rows(workspace)
            errors = np.sqrt(np.square(scores[rows] - workspace.wanted(split)[rows]).mean(axis=1))
            tolerance = given or max(TOLERATED_ERRORS * float(np.median(errors)), 1e-6)
            return rows[errors <= max(tolerance, np.median(errors))], tolerance
        if len(right := self._right(workspace, split)):
            return right, None
        sureness = softmax(scores[rows]).max(axis=1)
        return rows[sureness >= np.median(sureness)], None

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        rows, tolerance = self._rows(workspace, split)
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_ITEMS])
        try:
            relations, kind = policing.candidates(workspace, tolerance), policing.kind_of(workspace)
        except DlprioError as error:
            raise SkipSignal(str(error).rstrip(".")) from error
        outputs, problems = workspace.signal("outputs", split)[workspace.scores], dict[str, str]()
        alarms, applied = np.zeros((2, len(rows), len(relations)), bool)
        for part in chunks(
            np.arange(len(rows)), workspace.network().batch_size(workspace.split(split))
        ):
            workspace.progress("Calibrating the relations", int(part[0]), len(rows))
            raw = policing.raw_inputs(workspace, split, rows[part])
            for index, (name, relation) in enumerate(relations.items()):
                try:
                    if name not in problems:
                        trial = policing.trial(workspace, relation, raw, outputs[rows[part]], kind)
                        alarms[part, index], applied[part, index] = trial.broken, trial.applied
                except DlprioError as error:
                    log.warning("%s It is left out.", f"{str(error).rstrip('.')}.")
                    problems[name] = str(error)
        own, suited = policing.own_relations(workspace), policing.built_in(workspace)
        entry.put(
            alarms=alarms,
            applied=applied,
            names=np.array(list(relations)),
            strengths=np.array([np.nan if n in own else suited[n] for n in relations], float),
            problems=np.array([problems.get(name, "") for name in relations]),
            tolerance=np.array([tolerance or 0.0]),
            known=np.array([len(self._right(workspace, split)) > 0]),
        )
