"""Several views of a split's items, each on a few axes, for grouping and mapping them."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, chunks
from dlprio_core.numerics.axes import principal_axes
from dlprio_core.numerics.probe import SAMPLE
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.sketch import SKETCH
from dlprio_core.signals.space import SPACE, origin
from dlprio_core.signals.store import Needs, Signal, SignalStore, Value


def _axes(vectors: FloatArray, width: int, weight: float, whiten: float) -> FloatArray:
    """Project on the first principal axes, to a mean length of `weight`. Lengths are kept, not
    normalised away, since a dark image differs from a bright one in little else."""
    sample = np.array(vectors[:: 1 + len(vectors) // SAMPLE], np.float64)
    centre = sample.mean(axis=0)
    sample -= centre
    scale = np.abs(sample).max() or 1.0  # so that no square overflows in single precision
    variances, axes = principal_axes((sample / scale).astype(np.float32), width)
    axes = axes * (variances + 1e-4 * variances[0] + 1e-12) ** (-whiten / 2)
    axes = axes * weight / (np.sqrt(np.square(sample @ axes).sum(axis=1).mean()) + 1e-12)
    parts = chunks(np.arange(len(vectors)), SAMPLE)
    return np.concatenate([((vectors[rows] - centre) @ axes).astype(np.float32) for rows in parts])


class OfViews(Signal[Value]):
    """A signal made from the views alone, and so from neither labels nor verdicts."""

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        return signals.obstacle(OUTPUTS, split)

    def inputs(self, signals: SignalStore, split: str) -> Needs:
        return [(OUTPUTS, split), (SPACE, split), (SKETCH, split)]

    def recipe(self, signals: SignalStore, split: str) -> object:
        return self.input_keys(signals, split), signals.settings.seed

    def views(self, signals: SignalStore, split: str) -> dict[str, FloatArray]:
        """Return the `model`'s view, and the `embedder`'s and the `sketch` if there are any."""
        views = {"model": _axes(signals.get(OUTPUTS, split).layer("features"), 32, 0.8, 0.5)}
        if origin(signals, split) == "embeddings":
            views["embedder"] = _axes(signals.get(SPACE, split).vectors, 96, 1.0, 0)
        if (sketch := signals.lookup(SKETCH, split)) is not None:
            views["sketch"] = _axes(sketch, 16, 0.45, 0)
        return views
