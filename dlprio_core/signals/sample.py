"""The model on a few items: a preview, its number of outputs, and what training would cost."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.arrays import IntArray, chunks
from dlprio_core.data.outputs import as_logits
from dlprio_core.errors import DlprioError
from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

SIZE = 32


def sample_rows(count: int) -> IntArray:
    return np.random.default_rng(0).choice(count, min(SIZE, count), replace=False)


class Sample(Signal):
    """`logits` or `predictions` at `sample_rows`; `train_seconds` per item (NaN if it cannot).

    Also the number of `dropout_layers`, and the model's own names for its `classes`.
    """

    name = "sample"
    title = "preview"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        return None if workspace.runs_model(split) else "no model runs on it"

    def recipe(self, workspace: "Workspace", split: str) -> object:
        return workspace.model_key, workspace.settings.mutants.last_layers

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        from dlprio_core.models.finetune import Lesson, seconds_per_item
        from dlprio_core.models.objective import Objective

        network, data = workspace.network(), workspace.split(split)
        workspace.progress(f"Trying the model on {split}", 0, 0)
        parts = list(chunks(sample_rows(len(data)), network.batch_size(data)))
        outputs = np.concatenate([network.predict_rows(data, p)["outputs"] for p in parts])
        if not np.isfinite(outputs).all(axis=1).any():
            raise DlprioError(
                f"The model's outputs hold NaN or infinity for all {len(outputs)} items tried. "
                "Check its weights, and model.mean and model.std."
            )
        kind = workspace.output_kind(outputs)
        wanted = np.zeros((len(data), outputs.shape[1]) if kind == "values" else len(data), np.int8)
        lesson = Lesson(data, parts[0], wanted, Objective(kind))
        try:
            seconds = seconds_per_item(network, lesson, workspace.settings.mutants.last_layers)
        except Exception:  # a model that cannot be trained still serves every other signal
            seconds = np.nan
        entry.put(
            **{workspace.scores: as_logits(outputs, kind)},
            train_seconds=np.array([seconds]),
            dropout_layers=np.array([len(network.dropout_layers)]),
            classes=np.array(network.classes, dtype=str),
        )
