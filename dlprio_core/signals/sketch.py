"""A coarse copy of each input: a view of it that needs neither a model nor a network."""

from functools import partial

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.signals.rowwise import RowWise, Work
from dlprio_core.signals.store import SignalStore


class SketchSignal(RowWise[FloatArray]):
    """(items, width): a thumbnail, hashed runs of characters or a spectrogram."""

    name = "sketch"
    title = "summaries of the inputs"
    step = "Taking a first look at {}"
    value = "vectors"

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        return None if signals.dataset.split(split).inputs else "it has outputs alone"

    def recipe(self, signals: SignalStore, split: str) -> object:
        dataset = signals.dataset
        return dataset.modality, dataset.channels, *dataset.pixel_scales

    def work(self, signals: SignalStore, split: str) -> Work:
        inputs = signals.dataset.split(split).inputs
        assert inputs is not None
        read = partial(inputs.sketch, channels=signals.dataset.channels)
        return Work(lambda _, sketches: {"vectors": sketches.astype(np.float16)}, 256, read)


SKETCH = SketchSignal()
