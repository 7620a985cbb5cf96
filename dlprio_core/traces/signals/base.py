"""What the signals of traces share."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import Arrays, IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.models.loading import spec
from dlprio_core.signals.base import Signal
from dlprio_core.signals.training_set import training_obstacle, training_rows
from dlprio_core.traces.abstraction import Axes
from dlprio_core.traces.sequences import Sequences

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

VERSION = 1


def states_code(workspace: "Workspace") -> spec.Code | None:
    settings = workspace.settings
    return spec.find_code("states", settings.model, workspace.folder, settings.traces.states)


def profiled_rows(workspace: "Workspace") -> IntArray:
    """The training items that the model gets right."""
    rows, logits = training_rows(workspace), workspace.signal("outputs", "train")["logits"]
    if not len(right := rows[logits.argmax(axis=1)[rows] == workspace.labels("train")[rows]]):
        raise DlprioError("The model gets no training item right, so there is nothing to profile.")
    return right


def axes_of(workspace: "Workspace") -> Axes:
    arrays = workspace.signal("axes", "train")
    return Axes(arrays["centre"], arrays["directions"], arrays["explained"])


def points_of(workspace: "Workspace", split: str) -> Sequences:
    arrays: Arrays = workspace.signal("points", split)
    return Sequences(arrays["points"], np.asarray(arrays["ends"]))


class OfTraces(Signal):
    costly = True
    regression = False

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        if reason := training_obstacle(workspace):
            return reason
        if not (workspace.runs_model(split) and workspace.runs_model("train")):
            return "no model runs on it"
        try:
            states_code(workspace)
        except DlprioError as error:
            return str(error).rstrip(".")
        own = workspace.settings.traces.layer or workspace.settings.traces.states
        recurrent = own or workspace.signal("sample", "train")["recurrent"][0]
        lacking = "the model has no nn.LSTM, nn.GRU or nn.RNN layer"
        return (
            None if recurrent else f"{lacking}, and neither traces.layer nor traces.states is set"
        )

    def recipe(self, workspace: "Workspace", split: str) -> object:
        """Of the axes. The others add their own settings."""
        settings, code = workspace.settings.traces, states_code(workspace)
        tapped = settings.layer, code and code.key(), max(settings.k, 3)
        return VERSION, workspace.model_key, workspace.split("train").key, workspace.classes, tapped
