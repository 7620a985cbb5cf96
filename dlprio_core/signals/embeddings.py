"""Each item as an encoder that is independent of the model sees it."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, Pixels
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.modalities import MODALITIES
from dlprio_core.data.modalities.images import Images
from dlprio_core.numerics import device
from dlprio_core.signals.rowwise import RowWise, Work
from dlprio_core.signals.store import SignalStore, SkipSignal

if TYPE_CHECKING:
    from dlprio_core.models.embedders.base import Embedder

BYOL = "byol"


def is_named(dataset: Dataset) -> bool:
    """Return whether the user chose the embedder, so that no other view may take its place."""
    return dataset.settings.embedder.name != "auto"


def embedder_name(dataset: Dataset) -> str:
    """Return the embedder that was named; or the default, unless a split needs another."""
    kind = MODALITIES.get(dataset.modality)
    if is_named(dataset) or not kind:
        return dataset.settings.embedder.name
    suited = (split.inputs.embedder(split.survey) for split in dataset.splits if split.inputs)
    return next((name for name in suited if name != kind.default_embedder), kind.default_embedder)


def input_size(dataset: Dataset) -> int:
    """Return three times a small image's side, up to 224. More costs more than it gains."""
    if dataset.modality != "image":
        return dataset.settings.embedder.size
    side = next(filter(None, (dataset.split(name).side for name in dataset.split_names)), 0)
    if dataset.settings.embedder.name == BYOL:
        return dataset.settings.embedder.size or int(np.clip(side, 16, 64))
    return dataset.settings.embedder.size or int(np.clip(32 * round(3 * side / 32), 64, 224))


class EmbeddingsSignal(RowWise[FloatArray]):
    name = "embeddings"
    title = "embeddings"
    step = "Embedding {}"
    value = "vectors"

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        data = signals.dataset.split(split)
        if "embeddings" in data.given:
            return None
        if any(
            "embeddings" in signals.dataset.split(name).given
            for name in signals.dataset.split_names
        ):
            return "the other split brings its own `embeddings`, and this one does not"
        if data.inputs is None:
            return "it has neither inputs nor `embeddings`"
        name = embedder_name(signals.dataset)
        return f'the embedder is "{name}"' if name in ("none", "features") else None

    def direct(self, signals: SignalStore, split: str, compute: bool) -> FloatArray | None:
        return signals.dataset.split(split).given.get("embeddings")

    def recipe(self, signals: SignalStore, split: str) -> object:
        if "embeddings" in signals.dataset.split(split).given:
            return signals.dataset.split(split).key
        settings, size = signals.settings, input_size(signals.dataset)
        scales = signals.dataset.pixel_scales
        if settings.embedder.name != BYOL:
            # A cache may hold what one of the hub's other encoders gave with the wrong pooling.
            from_hub = "/" in settings.embedder.name or settings.embedder.name.startswith("hf:")
            return embedder_name(signals.dataset), size, *scales, *(["pooled"] if from_hub else [])
        inputs = [signals.dataset.split(name).inputs_key for name in signals.dataset.split_names]
        return BYOL, size, inputs, settings.embedder.epochs, settings.seed, *scales

    def spreads(self, signals: SignalStore) -> bool:
        return embedder_name(signals.dataset) != BYOL

    def work(self, signals: SignalStore, split: str) -> Work:
        from dlprio_core.models.embedders import LoadError, load_embedder

        signals.progress("Loading the embedder", 0, 0)
        name, chosen = embedder_name(signals.dataset), device.choose(signals.device)
        try:
            embedder = (
                _own_embedder(
                    signals,
                    signals.entry(self, split).folder.parent / "encoder.safetensors",
                )
                if name == BYOL and signals.dataset.modality == "image"
                else load_embedder(
                    name, input_size(signals.dataset), chosen, signals.dataset.modality
                )
            )
        except LoadError as error:
            if is_named(signals.dataset):
                raise
            raise SkipSignal(f"the embedder {name} could not be loaded ({error.cause})") from error
        inputs = signals.dataset.split(split).inputs
        assert inputs is not None
        return Work(
            lambda rows, batch: {"vectors": embedder.embed(inputs, rows, batch)},
            embedder.batch_size,
            partial(embedder.read, inputs),
        )


def _own_embedder(signals: SignalStore, checkpoint: Path) -> "Embedder":
    """BYOL on the images of both splits. The second split finds it trained already."""
    from dlprio_core.models.embedders.byol import train_byol

    splits = [
        split for split in map(signals.dataset.split, signals.dataset.split_names) if split.inputs
    ]
    starts, size = np.cumsum([0, *map(len, splits)]), input_size(signals.dataset)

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
