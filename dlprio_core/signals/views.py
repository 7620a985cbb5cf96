"""Several views of a split's items, each on a few axes, for grouping and mapping them."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import FloatArray, chunks
from dlprio_core.numerics.probe import SAMPLE
from dlprio_core.signals.base import Signal
from dlprio_core.signals.space import origin

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

INPUTS = ("outputs", "space", "sketch")


def _axes(vectors: FloatArray, width: int, weight: float, whiten: float) -> FloatArray:
    """On the first principal axes, with a mean length of `weight`. Lengths are kept, not
    normalised away, since a dark image differs from a bright one in little else."""
    sample = np.array(vectors[:: 1 + len(vectors) // SAMPLE], np.float64)
    centre = sample.mean(axis=0)
    sample -= centre
    variances, axes = (part[..., ::-1][..., :width] for part in np.linalg.eigh(sample.T @ sample))
    axes = axes * (variances.clip(0) + 1e-4 * variances[0] + 1e-12) ** (-whiten / 2)
    axes *= weight / (np.sqrt(np.square(sample @ axes).sum(axis=1).mean()) + 1e-12)
    parts = chunks(np.arange(len(vectors)), SAMPLE)
    return np.concatenate([((vectors[rows] - centre) @ axes).astype(np.float32) for rows in parts])


class OfViews(Signal):
    """A signal made from the views alone, and so from neither labels nor verdicts."""

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        return workspace.obstacle("outputs", split)

    def prepare(self, workspace: "Workspace", split: str) -> None:
        for name in INPUTS:
            workspace.find(name, split, compute=True)

    def recipe(self, workspace: "Workspace", split: str) -> object:
        usable = [name for name in INPUTS if not workspace.obstacle(name, split)]
        return [workspace.signal_key(name, split) for name in usable], workspace.settings.seed

    def views(self, workspace: "Workspace", split: str) -> dict[str, FloatArray]:
        """The `model`'s, and the `embedder`'s and the `sketch` if there are any."""
        outputs = workspace.signal("outputs", split)
        views = {"model": _axes(outputs.get("features", outputs[workspace.scores]), 32, 0.8, 0.5)}
        if origin(workspace, split)[0] == "embeddings":
            views["embedder"] = _axes(workspace.signal("space", split)["vectors"], 96, 1.0, 0)
        if (sketch := workspace.find("sketch", split)) is not None:
            views["sketch"] = _axes(sketch["vectors"], 16, 0.45, 0)
        return views
