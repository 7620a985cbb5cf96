"""Made-up inputs, and the answers by which a guard knows its model without holding any item."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlprio_core.core.arrays import FloatArray, Pixels, log_softmax
from dlprio_core.data.outputs import is_normalised
from dlprio_core.monitors.relations import root_mean_square

COUNT, GRAINS = 8, (2, 4, 8, 32)
TEXTS = (
    "the of and to in is it that for on",
    "I do not know why my new one has not come yet",
    "how can we get more money before the end of this year",
    "a very good day with great people but bad food",
    "where was the first world game won by their team",
    "el la de que der die und le les et 的 是 の は",
    "0 1 2 3 10 100 2000 ? ! , .",
)
"""Guards' files hold the answers to these inputs, so neither they nor `_noise` may ever change."""
TOLERANCE, WHEN_ROUNDED = 0.05, 0.35
"""Shares of the answers' size. Another device moves them by less than the first, and 8-bit
arithmetic in a deep model by less than the second."""
FAINTEST = -10.0
"""The logarithm of the least probability that half precision still gives well."""


def _noise(seed: int, shape: Sequence[int]) -> Pixels:
    """Return bytes that, unlike a NumPy generator's, are the same in every version."""
    content = hashlib.shake_256(bytes([seed])).digest(int(np.prod(shape)))
    return np.frombuffer(content, np.uint8).reshape(shape)


def _image(seed: int, height: int, width: int, channels: int) -> Pixels:
    grain = GRAINS[seed % len(GRAINS)]
    rows, columns = (np.arange(side) * grain // side for side in (height, width))
    return _noise(seed, (grain, grain, channels))[rows][:, columns]


def _clip(seed: int, length: int) -> FloatArray:
    steps = np.repeat(_noise(seed, (length,)), GRAINS[seed % len(GRAINS)] // 2)[:length]
    return (steps / 255 - 0.5).astype(np.float32)


def made_up(modality: str, shape: Sequence[int], classes: Sequence[str]) -> list[Any]:
    """Return COUNT images of this height, width and channels; clips of this length; or texts."""
    if modality == "text":
        return [*TEXTS, " ".join(classes[:20]).replace("_", " ") or "value"]
    make: Any = _image if modality == "image" else _clip
    return [make(seed, *shape) for seed in range(COUNT)]


def centred(logits: FloatArray) -> FloatArray:
    """Return logits without the shift that a softmax takes off."""
    return logits - logits.mean(axis=1, keepdims=True)


def difference(wanted: FloatArray, given: FloatArray, least: float = 0.0) -> float:
    """Return how far apart two arrays are, as a share of the first one's size, or of `least`."""
    if wanted.shape != given.shape or not np.isfinite(given).all():
        return np.inf
    return root_mean_square(wanted - given) / max(root_mean_square(wanted), least, 1e-12)


def score_difference(wanted: FloatArray, given: FloatArray, spread: float, classes: bool) -> float:
    """Return `difference` for a model's outputs, leaving aside what bears on no prediction.

    `spread` is how much the outputs vary over the project's items.
    """
    if not np.isfinite(given).all():
        return np.inf
    if not classes:  # values share a large offset with any other model's, but are rounded with it
        return root_mean_square(wanted - given) / max(spread, root_mean_square(wanted) / 5, 1e-12)
    if is_normalised(wanted, 0.05) or is_normalised(given, 0.05):
        wanted, given = (np.maximum(log_softmax(each), FAINTEST) for each in (wanted, given))
    return difference(centred(wanted), centred(given), spread / 4)


@dataclass(frozen=True)
class Responses:
    """What the guard's own model made of the inputs from `made_up`."""

    shape: list[int]
    asked: list[int]
    """The inputs that it could take."""
    spread: float
    tolerance: float
    """Above TOLERANCE for a model that answers at random."""
    scores: FloatArray
    features: FloatArray
