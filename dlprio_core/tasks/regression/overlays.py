"""Values that are points on an image."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.split import Split


def landmark_unit(targets: FloatArray, sizes: FloatArray, setting: str) -> str:
    """Return "pixels", "fractions" or "none". Targets are x, y, x, y, ...; sizes are (items, 2)."""
    known = ~np.isnan(targets[:, 0])
    if targets.shape[1] % 2 or not known.any():
        return "none"
    if setting != "auto":
        return setting
    points = targets[known].reshape(known.sum(), -1, 2)
    for unit, shares in (("fractions", points), ("pixels", points / sizes[known, None])):
        inside = ((shares > -0.1) & (shares < 1.1)).mean()
        if targets.shape[1] >= 4 and inside > 0.95 and shares.mean() > 0.15:
            return unit
    return "none"


def _sample(split: Split, setting: str) -> tuple[str, IntArray]:
    """Return the unit of a split's landmarks, and the sizes of some of its images."""
    some = np.s_[:: 1 + len(split) // 2000]
    sizes = split.items[["width", "height"]].to_numpy()[some]
    if split.modality != "image" or "targets" not in split.given:
        return "none", sizes
    return landmark_unit(split.given["targets"][some], sizes, setting), sizes


def landmarks_in(dataset: Dataset) -> str | list[int] | None:
    """Return the unit as `relation` takes it. Resizing for the model does not change it."""
    for split in dataset.splits:
        if split.modality == "image" and "targets" in split.given:
            unit, sizes = _sample(split, dataset.settings.landmarks)
            if unit == "pixels" and dataset.settings.model.size:
                return list(map(int, np.median(sizes, axis=0)))
            return None if unit == "none" else unit
    return None


def overlays(dataset: Dataset, name: str, rows: Sequence[int]) -> list[dict[str, Any]]:
    """Return each image's `size`, the `scale` from its values to pixels, and its given `points`."""
    split = dataset.split(name)
    unit, _ = _sample(split, dataset.settings.landmarks)
    if unit == "none":
        return [{} for _ in rows]
    drawn = []
    sizes, given = split.items[["width", "height"]].to_numpy(), dataset.labels(name)
    for row in rows:
        size = sizes[row].tolist()
        scale = [1, 1] if unit == "pixels" else size
        points = given.values[row].reshape(-1, 2) * scale if given.present[row] else np.zeros(0)
        drawn.append({"size": size, "scale": scale, "points": points.tolist()})
    return drawn


OVERLAYS = overlays
