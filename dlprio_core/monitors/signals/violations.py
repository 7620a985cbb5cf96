"""Which relations the model breaks on each item."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import Arrays, IntArray, log_softmax, pick
from dlprio_core.core.errors import ClusterError, DlprioError
from dlprio_core.monitors.encoding import encoded
from dlprio_core.monitors.policing import Relation
from dlprio_core.monitors.signals import calibration, policing
from dlprio_core.signals.base import SkipSignal
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.rowwise import RowWise, Work

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

EXAMPLES, SHOWN_SIDE = 24, 256


def policed_split(workspace: "Workspace") -> str:
    return workspace.split_names[-1]


def relations_in_force(workspace: "Workspace") -> list[Relation]:
    calibrated = workspace.signal("calibration", str(calibration.basis(workspace)))
    tolerance = float(calibrated["tolerance"][0]) if workspace.regression else None
    every = policing.candidates(workspace, tolerance)
    return [every[name] for name in calibration.in_force(workspace, calibrated)]


class Violations(RowWise):
    """`broken` (items, relations), and the relations' `names`.

    For classes also `kept`, the follow-ups' probability of the original prediction, in the same
    shape; and `mean`, their mean log-probabilities (items, classes). The `example_` arrays hold a
    few violations whole, since a page cannot run the model.
    """

    name = "violations"
    title = "metamorphic violations"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        if not workspace.runs_model(split):
            return "no model runs on it"
        if split != policed_split(workspace):
            return "the pool is policed in its place"
        basis = str(calibration.basis(workspace))
        if (calibrated := workspace.find("calibration", basis)) is None:
            return workspace.obstacle("calibration", basis)
        try:
            holding = calibration.in_force(workspace, calibrated)
        except DlprioError as error:
            return str(error).rstrip(".")
        return None if holding else "no relation holds for this model"

    def prepare(self, workspace: "Workspace", split: str) -> None:
        workspace.find("calibration", str(calibration.basis(workspace)), compute=True)

    def recipe(self, workspace: "Workspace", split: str) -> object:
        basis = str(calibration.basis(workspace))
        calibrated = workspace.find("calibration", basis)
        chosen = calibrated and calibration.in_force(workspace, calibrated)
        return workspace.signal_key("calibration", basis), chosen

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        try:
            self._compute(workspace, split, entry)
        except ClusterError:
            raise
        except DlprioError as error:  # the model may fail on a follow-up, and the queues go on
            raise SkipSignal(str(error).rstrip(".")) from error

    def work(self, workspace: "Workspace", split: str) -> Work:
        relations, kind = relations_in_force(workspace), policing.kind_of(workspace)
        data, outputs = workspace.split(split), workspace.signal("outputs", split)[workspace.scores]

        def police(rows: IntArray, _: None) -> Arrays:
            raw = policing.raw_inputs(workspace, split, rows)  # too large to be read ahead
            trials = [policing.trial(workspace, r, raw, outputs[rows], kind) for r in relations]
            found: Arrays = {"broken": np.column_stack([trial.broken for trial in trials])}
            if not workspace.regression:
                after = [log_softmax(trial.outputs) for trial in trials]
                kept = [np.exp(pick(each, outputs[rows].argmax(axis=1))) for each in after]
                found |= {"kept": np.column_stack(kept), "mean": np.mean(after, axis=0)}
            return found

        return Work(police, workspace.network().batch_size(data))

    def _compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        self.fill(workspace, split, entry, f"Policing {split}")
        relations, kind = relations_in_force(workspace), policing.kind_of(workspace)
        outputs = workspace.signal("outputs", split)[workspace.scores]
        data, rate = workspace.split(split), workspace.network().facts().get("rate", 0)
        places, after, contents = [], [], []
        for index, relation in enumerate(relations):
            for row in np.flatnonzero(entry.get("broken")[:, index])[:EXAMPLES, None]:
                raw = policing.raw_inputs(workspace, split, row)
                trial = policing.trial(workspace, relation, raw, outputs[row], kind)
                if trial.broken[0]:  # a random manipulation may not break it twice
                    places.append((index, row[0]))
                    after.append(trial.outputs[0])
                    contents.append(encoded(trial.follow_ups[0], data.modality, rate, SHOWN_SIDE))
        entry.put(
            names=np.array([relation.name for relation in relations]),
            example_places=np.array(places, np.int64).reshape(-1, 2),
            example_outputs=np.array(after, np.float32).reshape(-1, outputs.shape[1]),
            example_ends=np.cumsum([0, *map(len, contents)]),
            example_bytes=np.frombuffer(b"".join(contents) + b"\0", np.uint8),
        )
