"""The model's outputs on slightly shifted and mirrored copies of its closest calls."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dlprio_core.core.arrays import (
    Arrays,
    FloatArray,
    IntArray,
    Pixels,
    best_other,
    log_softmax,
    pick,
)
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.rowwise import RowWise, Work
from dlprio_core.signals.store import SignalStore

SHIFT = 0.04
"""As a share of the image's side, and at least one pixel."""
VIEWS = {"shifted": ((1, 1), (-1, -1)), "mirrored": ((1, -1), (-1, 1))}
"""Apart, because a mirror changes the class in some tasks, and `fused` must be able to tell."""
TRIED = 0.2
"""The share of a split that gets them. A transform seldom moves a prediction that is far ahead."""


def shifted(pixels: Pixels, down: int, right: int) -> Pixels:
    """Move (..., height, width, channels) pixels by one step, repeating those at the edge."""
    for axis, direction in ((-3, down), (-2, right)):
        side = pixels.shape[axis]
        sources = np.arange(side) - direction * max(1, round(SHIFT * side))
        pixels = pixels.take(sources.clip(0, side - 1), axis)
    return pixels


class Stability(NamedTuple):
    """Mean log-probabilities, (rows, classes)."""

    rows: IntArray
    shifted: FloatArray
    mirrored: FloatArray

    def of_all(self, logits: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return both for every item. One that was not tried keeps the model's own `logits`."""
        shifted, mirrored = np.array(logits), np.array(logits)
        shifted[self.rows], mirrored[self.rows] = self.shifted, self.mirrored
        return shifted, mirrored


class StabilitySignal(RowWise[Stability]):
    name = "stability"
    title = "outputs under small transforms"
    step = "Trying small transforms on {}"
    value = Stability

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        if not signals.dataset.runs_model(split):
            return "no model runs on it"
        return None if signals.dataset.modality == "image" else "its inputs are not images"

    def model_passes(self, signals: SignalStore, split: str) -> float:
        return 0 if self.obstacle(signals, split) else TRIED * sum(map(len, VIEWS.values()))

    def recipe(self, signals: SignalStore, split: str) -> object:
        return signals.model.key, signals.dataset.class_map.key, SHIFT, VIEWS, TRIED

    def only_rows(self, signals: SignalStore, split: str) -> IntArray:
        scores = signals.get(OUTPUTS, split).scores
        best = scores.argmax(axis=1)
        leads = pick(scores, best) - pick(scores, best_other(scores, best))
        return np.sort(np.argsort(leads, kind="stable")[: math.ceil(TRIED * len(leads))])

    def work(self, signals: SignalStore, split: str) -> Work:
        from dlprio_core.models.networks.base import by_shape

        original = signals.get(OUTPUTS, split)
        form, classes = original.form, original.scores.shape[1]
        network, data = signals.model.network(), signals.dataset.split(split)

        def views(rows: IntArray, batch: Any) -> Arrays:
            means = {name: np.zeros((len(rows), classes), np.float32) for name in VIEWS}
            for positions, pixels in by_shape(batch):
                for name, steps in VIEWS.items():
                    base = pixels[:, :, ::-1] if name == "mirrored" else pixels
                    for step in steps:
                        logits = form.scores(network.predict(shifted(base, *step))["outputs"])
                        logits[~np.isfinite(logits).all(axis=1)] = 0
                        means[name][positions] += log_softmax(logits) / len(steps)
            return means

        return Work(views, network.batch_size(data), partial(network.read, data))


STABILITY = StabilitySignal()
