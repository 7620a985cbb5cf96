"""A coarse copy of each input: a view of it that needs neither a model nor a network."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


class Sketch(Signal):
    """`vectors` (items, width): a thumbnail, hashed runs of characters or a spectrogram."""

    name = "sketch"
    title = "sketches"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        return None if workspace.split(split).inputs else "it has outputs alone"

    def recipe(self, workspace: "Workspace", split: str) -> object:
        return workspace.modality, workspace.channels

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        data, channels = workspace.split(split), workspace.channels
        inputs = data.inputs
        assert inputs is not None
        entry.fill(
            data.hashes,
            lambda rows: {"vectors": inputs.sketch(rows, channels).astype(np.float16)},
            256,
            partial(workspace.progress, f"Sketching {split}"),
        )
