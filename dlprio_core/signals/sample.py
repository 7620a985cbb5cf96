"""The model on a few items: a preview, its number of classes, and what training would cost."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.arrays import IntArray, chunks
from dlprio_core.data.outputs import as_logits, output_kind
from dlprio_core.errors import DlprioError
from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

SIZE = 32


def sample_rows(count: int) -> IntArray:
    return np.random.default_rng(0).choice(count, min(SIZE, count), replace=False)


class Sample(Signal):
    """`logits` at `sample_rows`; `train_seconds` per item (NaN if it cannot); `dropout_layers`."""

    name = "sample"
    title = "preview"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        return None if workspace.runs_model(split) else "no model runs on it"

    def recipe(self, workspace: "Workspace", split: str) -> object:
        return workspace.model and workspace.model.key(), workspace.channels

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        from dlprio_core.models.finetune import seconds_per_item
        from dlprio_core.models.network import batch_size

        network, data = workspace.network(), workspace.split(split)
        images, rows = data.images, sample_rows(len(data))
        assert images is not None
        workspace.progress(f"Trying the model on {split}", 0, 0)
        size = batch_size(max(network.size or [data.side]))
        outputs = np.concatenate(
            [network.predict(network.read(images, part))["outputs"] for part in chunks(rows, size)]
        )
        if not np.isfinite(outputs).all(axis=1).any():
            raise DlprioError(
                f"The model's outputs hold NaN or infinity for all {len(rows)} items tried. "
                "Check its weights, and model.mean and model.std."
            )
        kind = output_kind(outputs)
        try:
            seconds = seconds_per_item(network, lambda: network.read(images, rows[:size]), kind)
        except Exception:  # a model that cannot be trained still serves every other signal
            seconds = np.nan
        entry.put(
            logits=as_logits(outputs, kind),
            train_seconds=np.array([seconds]),
            dropout_layers=np.array([len(network.dropout_layers)]),
        )
