"""The model's mean probabilities with its dropout left on (Gal and Ghahramani 2016)."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dlprio_core.core.arrays import Arrays, IntArray, softmax
from dlprio_core.data.outputs import as_logits, output_kind
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.rowwise import RowWise, Work

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


class Dropout(RowWise):
    """`probs` (items, classes)."""

    name = "dropout"
    title = "passes with dropout"
    costly = True
    regression = False
    splits = ("pool",)

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        if not workspace.runs_model(split):
            return "no model runs on it"
        has_dropout = workspace.signal("sample", split)["dropout_layers"][0]
        return None if has_dropout else "the model has no dropout layer"

    def recipe(self, workspace: "Workspace", split: str) -> object:
        settings = workspace.settings
        return workspace.signal_key("outputs", split), settings.dropout.passes, settings.seed

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        self.fill(workspace, split, entry, "Sampling dropout")

    def work(self, workspace: "Workspace", split: str) -> Work:
        kind = output_kind(workspace.signal("outputs", split)["outputs"])
        network, data, settings = workspace.network(), workspace.split(split), workspace.settings

        def mean_probs(rows: IntArray, batch: Any) -> Arrays:
            seed = settings.seed + int(rows[0])
            passes = network.with_dropout(batch, settings.dropout.passes, seed)
            probs = [softmax(np.nan_to_num(as_logits(outputs, kind))) for outputs in passes]
            return {"probs": np.mean(probs, axis=0)}

        return Work(mean_probs, network.batch_size(data), partial(network.read, data))
