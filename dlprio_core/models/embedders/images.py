"""Pretrained image encoders from timm and Hugging Face."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from dlprio_core.core.arrays import IntArray, Pixels
from dlprio_core.core.errors import DlprioError
from dlprio_core.data.modalities.base import Inputs
from dlprio_core.data.modalities.images import Images
from dlprio_core.models.embedders.base import Embedder
from dlprio_core.models.loading.hub import backbone, library
from dlprio_core.models.networks.images import as_tensor, images_per_batch
from dlprio_core.numerics.device import reduced_precision

CLASS_TOKENS = ("cls_token", "class_embedding")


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


class Quarters(nn.Module):
    """AdaptiveAvgPool2d(2), which MPS lacks for a side that is odd."""

    def forward(self, maps: Tensor) -> Tensor:
        height, width = maps.shape[2:]
        window = (math.ceil(height / 2), math.ceil(width / 2))
        rows, columns = ((slice(n), slice(-n, None)) for n in window)
        means = [maps[:, :, down, across].mean(dim=(2, 3)) for down in rows for across in columns]
        return torch.stack(means, dim=2)


def _two_stages(net: Any, pixels: Tensor) -> Tensor:
    """Join a ResNet's last two stages. The earlier is free, and less tied to ImageNet's classes."""
    earlier, last = net.forward_intermediates(pixels, indices=2, intermediates_only=True)
    earlier = earlier.float()
    averages = [
        last.float().mean(dim=(2, 3)),
        Quarters()(earlier) if earlier.shape[1] <= 256 else earlier.mean(dim=(2, 3)),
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


def _pooled(net: Any, pixels: Tensor) -> Tensor:
    """Return the encoder's own summary of each image; else its class token, else its mean state."""
    result = net(pixel_values=pixels)
    own: Tensor | None = getattr(result, "pooler_output", None)
    # ViT's kind has a dense pooler that its classifiers skip, so that it is often untrained.
    if own is not None and not hasattr(getattr(net, "pooler", None), "dense"):
        return own
    states: Tensor = result.last_hidden_state
    if states.ndim == 4:
        return states.mean(dim=(2, 3))
    has_class_token = any(name.endswith(CLASS_TOKENS) for name, _ in net.named_parameters())
    return states[:, 0] if has_class_token else states.mean(dim=1)


def from_hub(name: str, size: int, device: torch.device) -> Embedder:
    net = backbone(name, "images", device)
    config, processor = net.config, library().AutoImageProcessor.from_pretrained(name)
    if hasattr(config, "mask_ratio"):  # a masked autoencoder would drop patches at random
        config.mask_ratio = 0.0
    patch = int(np.max(getattr(config, "patch_size", None) or 1))
    # Most transformers have position embeddings for one size; DINOv2 interpolates its own.
    fixed = patch > 1 and hasattr(config, "image_size") and not config.model_type.startswith("dino")
    size = int(np.max(config.image_size)) if fixed else patch * max(1, round(size / patch))
    if not getattr(processor, "do_normalize", False):
        return ImageEmbedder(partial(_pooled, net), [0.0], [1.0], size, device)
    mean, std = processor.image_mean, processor.image_std
    return ImageEmbedder(partial(_pooled, net), mean, std, size, device)
