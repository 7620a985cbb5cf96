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

from dlprio_core.arrays import FloatArray, IntArray
from dlprio_core.data.images import Images
from dlprio_core.errors import DlprioError, describe
from dlprio_core.models.device import reduced_precision
from dlprio_core.models.network import as_tensor

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class DownloadError(DlprioError):
    """The embedder's weights could not be fetched."""


@dataclass(frozen=True)
class Embedder:
    encode: Callable[[Tensor], Tensor]
    mean: Sequence[float]
    std: Sequence[float]
    size: int
    device: torch.device

    @torch.no_grad()
    def embed(self, images: Images, rows: IntArray) -> FloatArray:
        """(rows,) -> (rows, width), of length 1, in half precision to save disk."""
        pixels = np.stack(list(images.pixels(rows, 3, (self.size, self.size))))
        mean, std = (
            torch.tensor(values, device=self.device).view(1, -1, 1, 1)
            for values in (self.mean, self.std)
        )
        with reduced_precision(self.device):
            encoded = self.encode((as_tensor(pixels, self.device) - mean) / std)
        return normalize(encoded.float().flatten(1)).half().cpu().numpy()


def _two_stages(net: Any, pixels: Tensor) -> Tensor:
    """A ResNet's last two stages. The earlier is less tied to ImageNet's classes, and is free."""
    earlier, last = net.forward_intermediates(pixels, indices=2, intermediates_only=True)
    pooled = [
        adaptive_avg_pool2d(last.float(), 1),
        adaptive_avg_pool2d(earlier.float(), 2 if earlier.shape[1] <= 256 else 1),
    ]
    return torch.cat([normalize(stage.flatten(1).clamp_min(0).sqrt()) for stage in pooled], dim=1)


def _timm(name: str, size: int, device: torch.device) -> Embedder:
    import timm

    if not timm.is_model(name):
        raise DlprioError(f'timm has no model called "{name}". Check the embedder\'s name.')
    net = timm.create_model(name, pretrained=True, num_classes=0).eval()
    net = net.to(device, memory_format=torch.channels_last)
    config = net.pretrained_cfg
    size = config["input_size"][-1] if config.get("fixed_input_size") else size
    encode = partial(_two_stages, net) if isinstance(net, timm.models.ResNet) else net
    return Embedder(encode, config["mean"], config["std"], size, device)


def _hugging_face(name: str, size: int, device: torch.device) -> Embedder:
    import transformers

    transformers.utils.logging.disable_progress_bar()
    net = transformers.AutoModel.from_pretrained(name).eval().to(device)
    if net.main_input_name != "pixel_values":
        raise DlprioError(f'The embedder "{name}" does not take images.')
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    patch = getattr(net.config, "patch_size", 1)
    # Most transformers have position embeddings for one size; DINOv2 interpolates its own.
    fixed = patch > 1 and not net.config.model_type.startswith("dino")
    size = net.config.image_size if fixed else patch * max(1, round(size / patch))

    def encode(pixels: Tensor) -> Tensor:
        result = net(pixel_values=pixels)
        tokens: Tensor = result.last_hidden_state
        return tokens[:, 0] if tokens.ndim == 3 else tokens.mean(dim=(2, 3))

    mean = getattr(processor, "image_mean", IMAGENET[0])
    return Embedder(encode, mean, getattr(processor, "image_std", IMAGENET[1]), size, device)


def _is_unknown_name(error: BaseException | None) -> bool:
    while error is not None:
        if type(error).__name__ in ("RepositoryNotFoundError", "HFValidationError"):
            return True
        if "Invalid pretrained tag" in str(error):
            return True
        error = error.__cause__
    return False


def load_embedder(name: str, size: int, device: torch.device) -> Embedder:
    """`name` is timm:NAME or hf:NAME. Without a prefix, a name with a slash is Hugging Face's."""
    library, _, model = name.rpartition(":")
    if not library:
        model = model.removeprefix("timm/")
        library = "hf" if "/" in model else "timm"
    if library not in ("timm", "hf"):
        raise DlprioError(f'The embedder "{name}" must be timm:NAME, hf:NAME, byol or none.')
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return (_timm if library == "timm" else _hugging_face)(model, size, device)
    except DlprioError:
        raise
    except Exception as error:  # the hub's clients share no base class for a network's faults
        if _is_unknown_name(error):
            raise DlprioError(f'There is no embedder called "{name}". Check its name.') from error
        raise DownloadError(
            f"The embedder {name} could not be fetched ({describe(error)})"
        ) from error
