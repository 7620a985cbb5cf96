"""A model of images: it gets float NCHW in 0..1, normalised if the settings say so."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dlprio_core.arrays import IntArray, Pixels
from dlprio_core.data.modalities.images import Images
from dlprio_core.data.split import Split
from dlprio_core.errors import DlprioError, describe
from dlprio_core.models.loading import load_module
from dlprio_core.models.network import Batch, Network
from dlprio_core.models.spec import ModelSpec

PIXELS_PER_BATCH = 2**18


def images_per_batch(side: int) -> int:
    return int(np.clip(PIXELS_PER_BATCH // max(side, 1) ** 2, 1, 256))


def as_tensor(pixels: Pixels, device: torch.device) -> Tensor:
    """uint8 NHWC -> float NCHW in 0..1."""
    return torch.tensor(pixels, device=device).permute(0, 3, 1, 2).float().div(255)


class ImageNetwork(Network):
    def __init__(self, spec: ModelSpec, splits: Sequence[Split], device: torch.device) -> None:
        super().__init__(load_module(spec), settings := spec.settings, device)
        layers = (m for m in self.module.modules() if isinstance(m, nn.Conv2d | nn.Linear))
        wanted = getattr(next(layers, None), "in_channels", 0)
        own = max(split.channels for split in splits)
        self.channels = settings.channels or (wanted if wanted in (1, 3) else own)
        self.size = (settings.size[0], settings.size[-1]) if settings.size else None
        for name, values in (("mean", settings.mean), ("std", settings.std)):
            if len(values) not in (0, 1, self.channels):
                raise DlprioError(
                    f"model.{name} has {len(values)} values, but the model takes {self.channels} "
                    "channel(s). Give one value, or one per channel."
                )
        self._mean = torch.tensor(settings.mean or [0.0], device=device).view(1, -1, 1, 1)
        self._std = torch.tensor(settings.std or [1.0], device=device).view(1, -1, 1, 1)
        # Faster on a CPU, but a model that calls .view() on its activations cannot take it.
        self._layout = torch.channels_last

    def batch_size(self, split: Split) -> int:
        return images_per_batch(max(self.size or [split.side]))

    def read(self, split: Split, rows: IntArray) -> Batch:
        assert isinstance(split.inputs, Images)
        return split.inputs.pixels(rows, self.channels, self.size)

    def noise(self, like: Batch, count: int, generator: np.random.Generator) -> Batch:
        return generator.integers(0, 256, (count, *like[0].shape), dtype=np.uint8)

    def run(self, group: Pixels) -> Any:
        prepared = (as_tensor(group, self.device) - self._mean) / self._std
        try:
            return self.module(prepared.clone(memory_format=self._layout))
        except Exception as error:
            if self._layout != torch.contiguous_format:
                self._layout = torch.contiguous_format
                return self.run(group)
            _, height, width, channels = group.shape
            raise DlprioError(
                f"The model failed on {height} x {width} images with {channels} channel(s): "
                f"{describe(error)}. If it expects another size, set model.size."
            ) from error
