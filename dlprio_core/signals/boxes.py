"""What box monitors built on train say about each item of the pool."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.monitors.boxes import Boxes, default_tau
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.training_set import AgainstTraining, feature_obstacle, training_rows

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


class BoxVerdicts(AgainstTraining):
    """`verdicts` (items,): positions in MONITOR_VERDICTS."""

    name = "boxes"
    title = "box monitors"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        reason = super().obstacle(workspace, split)
        if not reason and workspace.settings.boxes.layer == "features":
            return feature_obstacle(workspace)
        return reason

    def recipe(self, workspace: "Workspace", split: str) -> object:
        settings = workspace.settings.boxes.model_dump(include={"layer", "tau", "enlargement"})
        return super().recipe(workspace, split), settings

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        train, own = (workspace.signal("outputs", name) for name in ("train", split))
        workspace.progress("Building box monitors", 0, 0)
        settings, rows = workspace.settings.boxes, training_rows(workspace)
        predicted, labels = train["logits"].argmax(axis=1)[rows], workspace.labels("train")[rows]
        tau = settings.tau or default_tau(float((predicted == labels).mean()))
        watched = train[settings.layer][rows]
        boxes = Boxes.build(watched, predicted, labels, tau, workspace.settings.seed)
        found = boxes.verdicts(
            own[settings.layer], own["logits"].argmax(axis=1), settings.enlargement
        )
        entry.put(verdicts=found.astype(np.int8))
