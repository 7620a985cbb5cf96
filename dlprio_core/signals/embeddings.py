"""Each item as an encoder that is independent of the model sees it."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import Arrays, IntArray, Pixels
from dlprio_core.data.modalities import MODALITIES
from dlprio_core.data.modalities.images import Images
from dlprio_core.numerics import device
from dlprio_core.signals.base import SkipSignal
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.rowwise import RowWise, Work

if TYPE_CHECKING:
    from dlprio_core.models.embedders.base import Embedder
    from dlprio_core.signals.workspace import Workspace

BYOL = "byol"


def embedder_name(workspace: "Workspace") -> str:
    name = workspace.settings.embedder.name
    kind = MODALITIES.get(workspace.modality)
    return kind.default_embedder if name == "auto" and kind else name


def input_size(workspace: "Workspace") -> int:
    """Three times a small image's side, up to 224: enlarging further costs more than it gains."""
    if workspace.modality != "image":
        return workspace.settings.embedder.size
    side = next(filter(None, (workspace.split(name).side for name in workspace.split_names)), 0)
    if workspace.settings.embedder.name == BYOL:
        return workspace.settings.embedder.size or int(np.clip(side, 16, 64))
    return workspace.settings.embedder.size or int(np.clip(32 * round(3 * side / 32), 64, 224))


class Embeddings(RowWise):
    """`vectors` (items, width)."""

    name = "embeddings"
    title = "embeddings"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        data = workspace.split(split)
        if "embeddings" in data.given:
            return None
        if any("embeddings" in workspace.split(name).given for name in workspace.split_names):
            return "the other split brings its own `embeddings`, and this one does not"
        if data.inputs is None:
            return "it has neither inputs nor `embeddings`"
        name = embedder_name(workspace)
        return f'the embedder is "{name}"' if name in ("none", "features") else None

    def direct(self, workspace: "Workspace", split: str, compute: bool) -> Arrays | None:
        given = workspace.split(split).given
        return {"vectors": given["embeddings"]} if "embeddings" in given else None

    def recipe(self, workspace: "Workspace", split: str) -> object:
        if "embeddings" in workspace.split(split).given:
            return workspace.split(split).key
        settings = workspace.settings
        if settings.embedder.name != BYOL:
            return embedder_name(workspace), input_size(workspace)
        inputs = [workspace.split(name).inputs_key for name in workspace.split_names]
        return BYOL, input_size(workspace), inputs, settings.embedder.epochs, settings.seed

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        self.fill(workspace, split, entry, f"Embedding {split}", embedder_name(workspace) == BYOL)

    def work(self, workspace: "Workspace", split: str) -> Work:
        from dlprio_core.models.embedders import DownloadError, load_embedder

        workspace.progress("Loading the embedder", 0, 0)
        name, chosen = embedder_name(workspace), device.choose(workspace.device)
        try:
            embedder = (
                _own_embedder(
                    workspace,
                    workspace.entry(self.name, split).folder.parent / "encoder.safetensors",
                )
                if name == BYOL and workspace.modality == "image"
                else load_embedder(name, input_size(workspace), chosen, workspace.modality)
            )
        except DownloadError as error:
            raise SkipSignal(f"the{str(error).removeprefix('The')}") from error
        inputs = workspace.split(split).inputs
        assert inputs is not None
        return Work(
            lambda rows, batch: {"vectors": embedder.embed(inputs, rows, batch)},
            embedder.batch_size,
            partial(embedder.read, inputs),
        )


def _own_embedder(workspace: "Workspace", checkpoint: Path) -> "Embedder":
    """BYOL on the images of both splits. The second split finds it trained already."""
    from dlprio_core.models.embedders.byol import train_byol

    splits = [split for split in map(workspace.split, workspace.split_names) if split.inputs]
    starts, size = np.cumsum([0, *map(len, splits)]), input_size(workspace)

    def read(rows: IntArray) -> Pixels:
        images: list[Pixels] = []
        for split, start, end in zip(splits, starts, starts[1:], strict=False):
            assert isinstance(split.inputs, Images)
            own = rows[(rows >= start) & (rows < end)] - start
            images.extend(split.inputs.pixels(own, 3, (size, size)))
        return np.stack(images)

    settings, chosen = workspace.settings, device.choose(workspace.device)
    report = partial(workspace.progress, "Training BYOL on your images")
    count, epochs = int(starts[-1]), settings.embedder.epochs
    return train_byol(read, count, size, epochs, settings.seed, chosen, checkpoint, report)
