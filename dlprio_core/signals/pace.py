"""The embedder on a few items, to foretell a scan's time and disk."""

import time
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.numerics import device
from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.embeddings import BYOL, embedder_name, input_size
from dlprio_core.signals.sample import sample_rows

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


class Pace(Signal):
    """The embedder's `seconds` per item and its `width`; both 0 if it could not be fetched."""

    name = "pace"
    title = "the embedder's pace"
    costly = True

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        if "embeddings" in workspace.split(split).given or embedder_name(workspace) == BYOL:
            return "no pretrained embedder runs on it"
        return workspace.obstacle("embeddings", split)

    def recipe(self, workspace: "Workspace", split: str) -> object:
        return embedder_name(workspace), input_size(workspace), workspace.device

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        from dlprio_core.models.embedders import DownloadError, load_embedder

        workspace.progress("Trying the embedder", 0, 0)
        data, chosen = workspace.split(split), device.choose(workspace.device)
        assert data.inputs is not None
        try:
            name, size = embedder_name(workspace), input_size(workspace)
            embedder = load_embedder(name, size, chosen, workspace.modality)
        except DownloadError:
            entry.put(seconds=np.zeros(1), width=np.zeros(1))
            return
        rows = sample_rows(len(data))[: embedder.batch_size]
        embedder.embed(data.inputs, rows)
        started = time.perf_counter()
        width = embedder.embed(data.inputs, rows).shape[1]
        seconds = (time.perf_counter() - started) / len(rows)
        entry.put(seconds=np.array([seconds]), width=np.array([width]))
