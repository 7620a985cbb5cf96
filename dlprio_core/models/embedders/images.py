"""Pretrained image encoders from timm and Hugging Face."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, normalize

from dlprio_core.core.arrays import IntArray, Pixels
from dlprio_core.core.errors import DlprioError
from dlprio_core.data.modalities.base import Inputs
from dlprio_core.data.modalities.images import Images
from dlprio_core.models.embedders.base import Embedder
from dlprio_core.models.loading.hub import backbone, library
from dlprio_core.models.networks.images import as_tensor, images_per_batch
from dlprio_core.numerics.device import reduced_precision

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass(frozen=True)
class ImageEmbedder(Embedder):
    encode: Callable[[Tensor], Tensor]
    mean: Sequence[float]
    std: Sequence[float]
    size: int
    device: torch.device

    @property
    def batch_size(self) -> int:
        return images_per_batch(self.size) * (1 if self.device.type == "cpu" else 16)

    def read(self, inputs: Inputs, rows: IntArray) -> Pixels:
        assert isinstance(inputs, Images)
        return np.stack(list(inputs.pixels(rows, 3, (self.size, self.size))))

    def vectors(self, inputs: Inputs, pixels: Pixels) -> Tensor:
        mean = torch.tensor(self.mean, device=self.device).view(-1, 1, 1)
        std = torch.tensor(self.std, device=self.device).view(-1, 1, 1)
        with reduced_precision(self.device):
            return self.encode((as_tensor(pixels, self.device) - mean) / std).flatten(1)


def _two_stages(net: Any, pixels: Tensor) -> Tensor:
    """Join a ResNet's last two stages. The earlier is free, and less tied to ImageNet's classes."""
    earlier, last = net.forward_intermediates(pixels, indices=2, intermediates_only=True)
    averages = [
        adaptive_avg_pool2d(last.float(), 1),
        adaptive_avg_pool2d(earlier.float(), 2 if earlier.shape[1] <= 256 else 1),
    ]
    return torch.cat([normalize(stage.flatten(1).clamp_min(0).sqrt()) for stage in averages], dim=1)


def from_timm(name: str, size: int, device: torch.device) -> Embedder:
    import timm

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    if not timm.is_model(name):
        raise DlprioError(f'timm has no model called "{name}". Check the embedder\'s name.')
    net = timm.create_model(name, pretrained=True, num_classes=0).eval()
    net = net.to(device, memory_format=torch.channels_last)
    config = net.pretrained_cfg
    size = config["input_size"][-1] if config.get("fixed_input_size") else size
    encode = partial(_two_stages, net) if isinstance(net, timm.models.ResNet) else net
    return ImageEmbedder(encode, config["mean"], config["std"], size, device)


def from_hub(name: str, size: int, device: torch.device) -> Embedder:
    net = backbone(name, "images", device)
    processor = library().AutoImageProcessor.from_pretrained(name)
    patch = getattr(net.config, "patch_size", 1)
    # Most transformers have position embeddings for one size; DINOv2 interpolates its own.
    fixed = patch > 1 and not net.config.model_type.startswith("dino")
    size = net.config.image_size if fixed else patch * max(1, round(size / patch))

    def encode(pixels: Tensor) -> Tensor:
        result = net(pixel_values=pixels)
        tokens: Tensor = result.last_hidden_state
        return tokens[:, 0] if tokens.ndim == 3 else tokens.mean(dim=(2, 3))

    mean = getattr(processor, "image_mean", IMAGENET[0])
    return ImageEmbedder(encode, mean, getattr(processor, "image_std", IMAGENET[1]), size, device)
