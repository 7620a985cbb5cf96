"""The model's outputs on slightly shifted and mirrored copies of each image."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dlprio_core.core.arrays import Arrays, IntArray, Pixels, log_softmax
from dlprio_core.data.outputs import as_logits, output_kind
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.rowwise import RowWise, Work

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

SHIFT = 0.04
"""As a share of the image's side, and at least one pixel."""
VIEWS = {"shifted": ((1, 1), (-1, -1)), "mirrored": ((1, -1), (-1, 1))}
"""Apart, because a mirror changes the class in some tasks, and `fused` must be able to tell."""


def shifted(pixels: Pixels, down: int, right: int) -> Pixels:
    """(..., height, width, channels), moved one step, with its edge pixels repeated."""
    for axis, direction in ((-3, down), (-2, right)):
        side = pixels.shape[axis]
        sources = np.arange(side) - direction * max(1, round(SHIFT * side))
        pixels = pixels.take(sources.clip(0, side - 1), axis)
    return pixels


class Stability(RowWise):
    """`shifted` and `mirrored`: mean log-probabilities, (items, classes)."""

    name = "stability"
    title = "outputs under small transforms"
    regression = False

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        if not workspace.runs_model(split):
            return "no model runs on it"
        return None if workspace.modality == "image" else "its inputs are not images"

    def recipe(self, workspace: "Workspace", split: str) -> object:
        return workspace.model_key, SHIFT, VIEWS

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        self.fill(workspace, split, entry, f"Trying small transforms on {split}")

    def work(self, workspace: "Workspace", split: str) -> Work:
        from dlprio_core.models.networks.base import by_shape

        original = workspace.signal("outputs", split)
        kind, classes = output_kind(original["outputs"]), original["logits"].shape[1]
        network, data = workspace.network(), workspace.split(split)

        def views(rows: IntArray, batch: Any) -> Arrays:
            means = {name: np.zeros((len(rows), classes), np.float32) for name in VIEWS}
            for positions, pixels in by_shape(batch):
                for name, steps in VIEWS.items():
                    base = pixels[:, :, ::-1] if name == "mirrored" else pixels
                    for step in steps:
                        logits = as_logits(network.predict(shifted(base, *step))["outputs"], kind)
                        logits[~np.isfinite(logits).all(axis=1)] = 0
                        means[name][positions] += log_softmax(logits) / len(steps)
            return means

        return Work(views, network.batch_size(data), partial(network.read, data))
