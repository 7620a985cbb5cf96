"""The space in which items are neighbours: embeddings, else the model's features or logits."""

from typing import TYPE_CHECKING

from dlprio_core.arrays import Arrays
from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


def _origin(workspace: "Workspace", split: str) -> str:
    return "outputs" if workspace.obstacle("embeddings", split) else "embeddings"


class Space(Signal):
    """`vectors` (items, width), borrowed from another signal."""

    name = "space"
    title = "embeddings or features"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        return workspace.obstacle(_origin(workspace, split), split)

    def direct(self, workspace: "Workspace", split: str, compute: bool) -> Arrays | None:
        embeddings = workspace.find("embeddings", split, compute)
        if _origin(workspace, split) == "embeddings":
            return embeddings
        outputs = workspace.find("outputs", split, compute)
        return outputs and {"vectors": outputs.get("features", outputs["logits"])}

    def recipe(self, workspace: "Workspace", split: str) -> object:
        return workspace.signal_key(_origin(workspace, split), split)

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        raise AssertionError("`direct` has computed the signal that this one borrows")
