"""A user's model with its preprocessing: pixels in, outputs and features out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dlprio_core.arrays import Arrays, FloatArray, IntArray, Pixels
from dlprio_core.data.images import Images
from dlprio_core.errors import DlprioError, describe
from dlprio_core.settings import ModelSettings

Batch = Sequence[Pixels] | Pixels
PIXELS_PER_BATCH = 2**18


def batch_size(side: int) -> int:
    """Items per forward pass, so that activations stay small whatever the image size."""
    return int(np.clip(PIXELS_PER_BATCH // max(side, 1) ** 2, 1, 256))


def by_shape(batch: Batch) -> list[tuple[IntArray, Pixels]]:
    """Stack the images that have the same size: (positions in the batch, NHWC array)."""
    if isinstance(batch, np.ndarray):
        return [(np.arange(len(batch)), batch)]
    groups: dict[tuple[int, ...], list[int]] = {}
    for position, image in enumerate(batch):
        groups.setdefault(image.shape, []).append(position)
    return [(np.array(rows), np.stack([batch[row] for row in rows])) for rows in groups.values()]


def as_tensor(pixels: Pixels, device: torch.device) -> Tensor:
    """uint8 NHWC -> float NCHW in 0..1."""
    return torch.tensor(pixels, device=device).permute(0, 3, 1, 2).float().div(255)


class Network:
    def __init__(
        self, module: nn.Module, settings: ModelSettings, data_channels: int, device: torch.device
    ) -> None:
        self.module, self.settings, self.device = module.to(device), settings, device
        first = next((m for m in module.modules() if isinstance(m, nn.Conv2d | nn.Linear)), None)
        wanted = first.in_channels if isinstance(first, nn.Conv2d) else 0
        self.channels = settings.channels or (wanted if wanted in (1, 3) else data_channels)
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

    def read(self, images: Images, rows: IntArray) -> Batch:
        return images.pixels(rows, self.channels, self.size)

    def forward(self, inputs: Tensor) -> Tensor:
        """Float NCHW in 0..1 -> the model's own outputs, (items, width)."""
        prepared = (inputs - self._mean) / self._std
        try:
            result = self.module(prepared.clone(memory_format=self._layout))
        except Exception as error:
            if self._layout != torch.contiguous_format:
                self._layout = torch.contiguous_format
                return self.forward(inputs)
            _, channels, height, width = inputs.shape
            raise DlprioError(
                f"The model failed on {height} x {width} images with {channels} channel(s): "
                f"{describe(error)}. If it expects another size, set model.size."
            ) from error
        return _scores(result, len(inputs))

    def outputs(self, batch: Batch) -> Tensor:
        """`forward` for images that may differ in size."""
        groups = by_shape(batch)
        parts = [self.forward(as_tensor(pixels, self.device)) for _, pixels in groups]
        return torch.cat(parts)[np.argsort(np.concatenate([rows for rows, _ in groups]))]

    @torch.no_grad()
    def predict(self, batch: Batch) -> Arrays:
        """`outputs` (items, width), and `features`: what the model's last layer received."""
        received: list[Tensor] = []

        def keep(_layer: nn.Module, arguments: tuple[Any, ...]) -> None:
            received[:] = arguments[:1]

        layers = [m for m in self.module.modules() if isinstance(m, nn.Linear | nn.Conv2d)]
        hooks = [layer.register_forward_pre_hook(keep) for layer in layers]
        groups, outputs, features = by_shape(batch), [], []
        try:
            for _, pixels in groups:
                outputs.append(self.forward(as_tensor(pixels, self.device)))
                usable = received and received[0].ndim > 1 and len(received[0]) == len(pixels)
                features.append(_pooled(received[0]) if usable else outputs[-1])
        finally:
            for hook in hooks:
                hook.remove()
        order = np.argsort(np.concatenate([rows for rows, _ in groups]))
        return {
            name: torch.cat(parts).float().cpu().numpy()[order]
            for name, parts in (("outputs", outputs), ("features", features))
        }

    @property
    def dropout_layers(self) -> list[nn.Module]:
        kinds = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout)
        return [
            layer for layer in self.module.modules() if isinstance(layer, kinds) and layer.p > 0
        ]

    @torch.no_grad()
    def with_dropout(self, batch: Batch, passes: int, seed: int) -> list[FloatArray]:
        """The outputs of several passes with only the dropout layers in training mode."""
        try:
            for layer in self.dropout_layers:
                layer.train()
            with torch.random.fork_rng([]):
                torch.manual_seed(seed)
                return [self.outputs(batch).float().cpu().numpy() for _ in range(passes)]
        finally:
            self.module.eval()


def _pooled(activations: Tensor) -> Tensor:
    if activations.ndim == 4:
        return activations.mean(dim=(2, 3))
    return activations.reshape(len(activations), -1, activations.shape[-1]).mean(dim=1)


def _scores(result: Any, count: int) -> Tensor:
    if isinstance(result, Mapping) and "logits" in result:
        result = result["logits"]
    result = getattr(result, "logits", result)
    if isinstance(result, tuple | list) and result:
        result = result[0]
    if not isinstance(result, Tensor):
        raise DlprioError(f"The model returned {type(result).__name__}, not a tensor of scores.")
    if count == 1 and result.ndim <= 1:  # a model that ends in .squeeze()
        return result.reshape(1, -1)
    if result.shape[:1] != (count,) or any(size != 1 for size in result.shape[2:]):
        raise DlprioError(
            f"For {count} images the model returned shape {tuple(result.shape)}, "
            "not one row of class scores per image."
        )
    return result.reshape(count, -1)
