"""Running inputs that exist only in memory through a project's model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, Pixels
from dlprio_core.core.task import OutputForm
from dlprio_core.data.modalities.images import ArrayImages
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore


def running_split(signals: SignalStore) -> str | None:
    """Return the first split on which the model runs. The relations are calibrated on it."""
    return next(filter(signals.dataset.runs_model, signals.dataset.split_names), None)


def form_of(signals: SignalStore) -> OutputForm:
    """Return how to read what the project's model gives."""
    return signals.get(OUTPUTS, str(running_split(signals))).form


def raw_inputs(signals: SignalStore, split: str, rows: IntArray) -> list[Any]:
    return list(signals.model.network().read_raw(signals.dataset.split(split).inputs, rows))


def refitted(signals: SignalStore, pixels: Pixels) -> Any:
    """Give an outside image the size and channels that the model gets in this project."""
    feeding = signals.model.network().feeding()
    size = feeding["size"] or (None if feeding["needs"] else signals.dataset.common_size)
    return ArrayImages(pixels[None]).pixels(np.zeros(1, np.int64), feeding["channels"], size)[0]


def scores_of(signals: SignalStore, raw: Sequence[Any]) -> FloatArray:
    import torch

    network, form = signals.model.network(), form_of(signals)
    with torch.no_grad():
        return form.scores(network.outputs(network.prepared(raw)).float().cpu().numpy())
