"""What the signals of traces share."""

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.data.dataset import Dataset
from dlprio_core.models.loading import spec
from dlprio_core.monitors.matching import Matching
from dlprio_core.signals.preview import PREVIEW
from dlprio_core.signals.store import Signal, SignalStore, Value
from dlprio_core.signals.training_set import logits_obstacle, training_obstacle

VERSION = 1


def states_code(dataset: Dataset) -> spec.Code | None:
    settings = dataset.settings
    return spec.code_named("states", settings.model, dataset.folder, settings.traces.states)


def profiled_rows(signals: SignalStore) -> IntArray:
    """Return the training items that the model gets right."""
    if not len(right := Matching().right_rows(signals, None)):
        raise DlprioError("The model gets no training item right, so there is nothing to profile.")
    return right


class OfTraces(Signal[Value]):
    costly = True

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        if reason := logits_obstacle(signals.dataset) or training_obstacle(signals.dataset):
            return reason
        if not (signals.dataset.runs_model(split) and signals.dataset.runs_model("train")):
            return "no model runs on it"
        try:
            states_code(signals.dataset)
        except DlprioError as error:
            return str(error).rstrip(".")
        own = signals.settings.traces.layer or signals.settings.traces.states
        if own or signals.get(PREVIEW, "train").recurrent:
            return None
        lacking = "the model has no nn.LSTM, nn.GRU or nn.RNN layer"
        return f"{lacking}, and neither traces.layer nor traces.states is set"

    def recipe(self, signals: SignalStore, split: str) -> object:
        """Return the recipe of the axes, to which the other signals add their own settings."""
        settings, code = signals.settings.traces, states_code(signals.dataset)
        tapped = settings.layer, code and code.key(), max(settings.k, 3)
        train = signals.dataset.split("train")
        return VERSION, signals.model.key, train.key, signals.dataset.class_map.key, tapped
