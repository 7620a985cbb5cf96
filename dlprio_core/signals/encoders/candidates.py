"""The encoders that `auto` may choose from."""

from typing import NamedTuple

import numpy as np

from dlprio_core.data.dataset import Dataset
from dlprio_core.data.modalities import MODALITIES

BYOL = "byol"


class Encoder(NamedTuple):
    name: str
    size: int = 0
    """An image's side, or the most tokens of a text; 0 for the encoder's own."""

    @property
    def title(self) -> str:
        return self.name.rpartition(":")[2].rpartition("/")[2]


LIGHT = {
    "image": [
        *(Encoder("timm:convnext_tiny.fb_in22k", size) for size in (160, 128, 96)),
        *(Encoder("hf:facebook/dinov2-small", size) for size in (154, 98)),
    ],
    "text": [Encoder("hf:intfloat/e5-small-v2")],
}
"""They cost about one pass of a small model. Each one's sizes run from the largest down."""
HEAVY = {
    "image": [
        Encoder("hf:google/vit-base-patch16-224", 224),
        *(Encoder("hf:facebook/dinov2-base", size) for size in (224, 154)),
    ],
    "text": [Encoder("hf:sentence-transformers/all-mpnet-base-v2")],
    "audio": [Encoder("hf:openai/whisper-base")],
}
"""They would hold up a scan on a CPU, and so take only a second look there."""


def is_named(dataset: Dataset) -> bool:
    """Return whether the user chose the embedder, so that no other view may take its place."""
    return dataset.settings.embedder.name != "auto"


def _usual_name(dataset: Dataset) -> str:
    kind = MODALITIES.get(dataset.modality)
    if is_named(dataset) or not kind:
        return dataset.settings.embedder.name
    suited = (split.inputs.embedder(split.survey) for split in dataset.splits if split.inputs)
    return next((name for name in suited if name != kind.default_embedder), kind.default_embedder)


def _usual_size(dataset: Dataset) -> int:
    """Return three times a small image's side, up to 224. More costs more than it gains."""
    if dataset.modality != "image" or dataset.settings.embedder.size:
        return dataset.settings.embedder.size
    side = next((split.side for split in dataset.splits if split.side), 0)
    if dataset.settings.embedder.name == BYOL:
        return int(np.clip(side, 16, 64))
    return int(np.clip(32 * round(3 * side / 32), 64, 224))


def usual_encoder(dataset: Dataset) -> Encoder:
    """Return the encoder that was named; or else the quick one that suits the inputs."""
    return Encoder(_usual_name(dataset), _usual_size(dataset))


def rivals(dataset: Dataset, heavy: bool) -> list[Encoder]:
    """Return the encoders that may take the usual one's place; none if the user has chosen."""
    settings, kind = dataset.settings.embedder, MODALITIES.get(dataset.modality)
    if is_named(dataset) or settings.size or not settings.minutes or not kind:
        return []
    if _usual_name(dataset) != kind.default_embedder:  # the others know only English
        return []
    return [*LIGHT.get(kind.modality, ()), *(HEAVY.get(kind.modality, ()) if heavy else ())]
