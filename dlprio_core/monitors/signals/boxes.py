"""What box monitors built on train say about each item of the pool."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import IntArray
from dlprio_core.monitors.boxes import Boxes, default_tau
from dlprio_core.numerics.device import accelerator
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.training_set import AgainstTraining, feature_obstacle, training_rows

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

TAUS, ENLARGEMENTS = (0.02, 0.05, 0.1, 0.2, 0.4), (0, 0.05, 0.1, 0.25, 0.5)


class BoxVerdicts(AgainstTraining):
    """`verdicts` (items,): positions in MONITOR_VERDICTS. Also the enlarged Boxes, and `tau`."""

    name = "boxes"
    title = "box monitors"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        reason = super().obstacle(workspace, split)
        if not reason and workspace.settings.boxes.layer == "features":
            return feature_obstacle(workspace)
        return reason

    def recipe(self, workspace: "Workspace", split: str) -> object:
        settings = workspace.settings.boxes.model_dump(include={"layer", "tau", "enlargement"})
        return super().recipe(workspace, split), settings, "with bounds"

    def build(self, workspace: "Workspace", taus: Sequence[float]) -> list[tuple[Boxes, float]]:
        """A tau of 0 stands for the default."""
        train, rows = workspace.signal("outputs", "train"), training_rows(workspace)
        predicted, labels = workspace.predicted("train")[rows], workspace.labels("train")[rows]
        taus = [tau or default_tau(float((predicted == labels).mean())) for tau in taus]
        watched = train[workspace.settings.boxes.layer][rows]
        built = Boxes.for_each(taus, watched, predicted, labels, workspace.settings.seed)
        return list(zip(built, taus, strict=True))

    def judge(self, workspace: "Workspace", split: str, boxes: Boxes) -> IntArray:
        own = workspace.signal("outputs", split)
        watched, gpu = own[workspace.settings.boxes.layer], accelerator(workspace.device)
        return boxes.verdicts(watched, workspace.predicted(split), gpu).astype(np.int8)

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        workspace.signal("outputs", split)
        workspace.progress("Building box monitors", 0, 0)
        ((boxes, tau),) = self.build(workspace, [workspace.settings.boxes.tau])
        boxes = boxes.enlarged(workspace.settings.boxes.enlargement)
        entry.put(
            verdicts=self.judge(workspace, split, boxes), tau=np.array([tau]), **boxes.arrays()
        )


class BoxTrials(BoxVerdicts):
    """`verdicts` (TAUS, ENLARGEMENTS, items)."""

    name = "box-trials"
    title = "trials of other boxes"
    costly = True

    def recipe(self, workspace: "Workspace", split: str) -> object:
        trials = workspace.settings.boxes.layer, TAUS, ENLARGEMENTS
        return AgainstTraining.recipe(self, workspace, split), trials

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        found = []
        workspace.progress("Building other boxes", 0, 0)
        for done, (boxes, _) in enumerate(self.build(workspace, TAUS)):
            workspace.progress("Trying other boxes", done, len(TAUS))
            found.append([self.judge(workspace, split, boxes.enlarged(e)) for e in ENLARGEMENTS])
        entry.put(verdicts=np.array(found))
