"""The model's mean probabilities with its dropout left on (Gal and Ghahramani 2016)."""

from functools import partial
from typing import Any

import numpy as np

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray, softmax
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.preview import PREVIEW
from dlprio_core.signals.rowwise import RowWise, Work
from dlprio_core.signals.store import SignalStore


class DropoutSignal(RowWise[FloatArray]):
    """(items, classes)."""

    name = "dropout"
    title = "passes with dropout"
    step = "Sampling dropout"
    value = "probs"
    costly = True
    splits = ("pool",)

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        if not signals.dataset.runs_model(split):
            return "no model runs on it"
        has_dropout = signals.get(PREVIEW, split).dropout_layers
        return None if has_dropout else "the model has no dropout layer"

    def recipe(self, signals: SignalStore, split: str) -> object:
        settings, classes = signals.settings, signals.dataset.class_map.key
        return signals.key(OUTPUTS, split), classes, settings.dropout.passes, settings.seed

    def work(self, signals: SignalStore, split: str) -> Work:
        form = signals.get(OUTPUTS, split).form
        network, settings = signals.model.network(), signals.settings
        data = signals.dataset.split(split)

        def mean_probs(rows: IntArray, batch: Any) -> Arrays:
            seed = settings.seed + int(rows[0])
            passes = network.with_dropout(batch, settings.dropout.passes, seed)
            probs = [softmax(np.nan_to_num(form.scores(outputs))) for outputs in passes]
            return {"probs": np.mean(probs, axis=0)}

        return Work(mean_probs, network.batch_size(data), partial(network.read, data))


DROPOUT = DropoutSignal()
