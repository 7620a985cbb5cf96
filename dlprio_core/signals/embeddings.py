"""Each item as an encoder that is independent of the model sees it."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.arrays import Arrays
from dlprio_core.models import device
from dlprio_core.signals.base import Signal, SkipSignal
from dlprio_core.signals.cache import Entry

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


def input_size(workspace: "Workspace") -> int:
    """Three times a small image's side, up to 224: enlarging further costs more than it gains."""
    side = next(filter(None, (workspace.split(name).side for name in workspace.split_names)), 0)
    return workspace.settings.embedder.size or int(np.clip(32 * round(3 * side / 32), 64, 224))


class Embeddings(Signal):
    """`vectors` (items, width)."""

    name = "embeddings"
    title = "embeddings"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        data = workspace.split(split)
        if "embeddings" in data.given:
            return None
        if any("embeddings" in workspace.split(name).given for name in workspace.split_names):
            return "the other split brings its own `embeddings`, and this one does not"
        if data.images is None:
            return "it has neither images nor `embeddings`"
        return 'the embedder is "none"' if workspace.settings.embedder.name == "none" else None

    def direct(self, workspace: "Workspace", split: str, compute: bool) -> Arrays | None:
        given = workspace.split(split).given
        return {"vectors": given["embeddings"]} if "embeddings" in given else None

    def recipe(self, workspace: "Workspace", split: str) -> object:
        if "embeddings" in workspace.split(split).given:
            return workspace.split(split).key
        return workspace.settings.embedder.name, input_size(workspace)

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        from dlprio_core.models.embedders import DownloadError, load_embedder
        from dlprio_core.models.network import batch_size

        workspace.progress("Loading the embedder", 0, 0)
        name, chosen = workspace.settings.embedder.name, device.choose(workspace.device)
        try:
            embedder = load_embedder(name, input_size(workspace), chosen)
        except DownloadError as error:
            raise SkipSignal(f"the{str(error).removeprefix('The')}") from error
        data = workspace.split(split)
        images = data.images
        assert images is not None
        entry.fill(
            data.hashes,
            lambda rows: {"vectors": embedder.embed(images, rows)},
            batch_size(embedder.size) * (1 if chosen.type == "cpu" else 16),
            partial(workspace.progress, f"Embedding {split}"),
        )
