"""Each item as an encoder that is independent of the model sees it."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, Pixels
from dlprio_core.data.modalities.images import Images
from dlprio_core.numerics import device
from dlprio_core.signals.encoders import running
from dlprio_core.signals.encoders.candidates import BYOL, is_named, usual_encoder
from dlprio_core.signals.encoders.choice import encoder_of
from dlprio_core.signals.encoders.trial import choose_encoder
from dlprio_core.signals.rowwise import RowWise, Work
from dlprio_core.signals.store import SignalStore, SkipSignal

if TYPE_CHECKING:
    from dlprio_core.models.embedders.base import Embedder


class EmbeddingsSignal(RowWise[FloatArray]):
    name = running.SIGNAL_NAME
    title = "embeddings"
    step = "Embedding {}"
    value = "vectors"

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        data = signals.dataset.split(split)
        if "embeddings" in data.given:
            return None
        if any("embeddings" in other.given for other in signals.dataset.splits):
            return "the other split brings its own `embeddings`, and this one does not"
        if data.inputs is None:
            return "it has neither inputs nor `embeddings`"
        name = usual_encoder(signals.dataset).name
        return f'the embedder is "{name}"' if name in ("none", "features") else None

    def prepare(self, signals: SignalStore) -> None:
        choose_encoder(signals)

    def direct(self, signals: SignalStore, split: str, compute: bool) -> FloatArray | None:
        return signals.dataset.split(split).given.get("embeddings")

    def recipe(self, signals: SignalStore, split: str) -> object:
        dataset, settings = signals.dataset, signals.settings
        if "embeddings" in dataset.split(split).given:
            return dataset.split(split).key
        encoder = encoder_of(dataset)
        if encoder.name != BYOL:
            return running.recipe_of(dataset, encoder)
        inputs = [each.inputs_key for each in dataset.splits]
        return *encoder, inputs, settings.embedder.epochs, settings.seed, *dataset.pixel_scales

    def spreads(self, signals: SignalStore) -> bool:
        return signals.settings.embedder.name != BYOL

    def work(self, signals: SignalStore, split: str) -> Work:
        from dlprio_core.models.embedders import LoadError

        signals.progress("Loading the embedder", 0, 0)
        encoder, data = encoder_of(signals.dataset), signals.dataset.split(split)
        if encoder.name == BYOL and signals.dataset.modality == "image":
            checkpoint = signals.entry(self, split).folder.parent / "encoder.safetensors"
            return running.work_of(_own_embedder(signals, encoder.size, checkpoint), data)
        try:
            return running.work_of(running.load(signals, encoder), data)
        except LoadError as error:
            if is_named(signals.dataset):
                raise
            reason = f"the embedder {encoder.name} could not be loaded ({error.cause})"
            raise SkipSignal(reason) from error


def _own_embedder(signals: SignalStore, size: int, checkpoint: Path) -> "Embedder":
    """BYOL on the images of both splits. The second split finds it trained already."""
    from dlprio_core.models.embedders.byol import train_byol

    splits = [split for split in signals.dataset.splits if split.inputs]
    starts = np.cumsum([0, *map(len, splits)])

    def read(rows: IntArray) -> Pixels:
        images: list[Pixels] = []
        for split, start, end in zip(splits, starts, starts[1:], strict=False):
            assert isinstance(split.inputs, Images)
            own = rows[(rows >= start) & (rows < end)] - start
            images.extend(split.inputs.pixels(own, 3, (size, size)))
        return np.stack(images)

    settings, chosen = signals.settings, device.choose(signals.device)
    report = partial(signals.progress, "Training BYOL on your images")
    count, epochs = int(starts[-1]), settings.embedder.epochs
    return train_byol(read, count, size, epochs, settings.seed, chosen, checkpoint, report)


EMBEDDINGS = EmbeddingsSignal()
