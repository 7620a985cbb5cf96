"""The training items, for TestRank to start its labelled set from."""

from typing import TYPE_CHECKING

from dlprio_core.signals.cache import Entry
from dlprio_core.signals.space import anchor
from dlprio_core.signals.training_set import AgainstTraining, training_rows

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


class Seeds(AgainstTraining):
    """Train's own `vectors`, `logits` and `labels`. It exists only if the settings ask for it."""

    name = "seeds"
    title = "labelled training items"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        if not workspace.settings.testrank.seed_from_train:
            return "testrank.seed_from_train is off"
        reason = super().obstacle(workspace, split)
        if not reason and anchor(workspace, split) != "train":
            return "train and the pool have no embeddings or features in common"
        return reason

    def prepare(self, workspace: "Workspace", split: str) -> None:
        workspace.signal("space", "train")

    def recipe(self, workspace: "Workspace", split: str) -> object:
        return super().recipe(workspace, split), workspace.signal_key("space", "train")

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        logits, rows = workspace.signal("outputs", "train")["logits"], training_rows(workspace)
        entry.put(
            vectors=workspace.signal("space", "train")["vectors"][rows],
            logits=logits[rows],
            labels=workspace.labels("train")[rows],
        )
