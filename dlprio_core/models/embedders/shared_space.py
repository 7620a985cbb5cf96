"""The text side of an encoder that puts texts and images into one space, such as SigLIP."""

from typing import Any

import torch
from torch import Tensor

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.data.modalities.base import Inputs
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.models.embedders.base import Embedder
from dlprio_core.models.embedders.images import ImageEmbedder
from dlprio_core.models.loading.hub import PLAIN, library


def _whole(name: str, device: torch.device) -> Any:
    net = library().AutoModel.from_pretrained(name, **PLAIN)
    if not hasattr(net, "get_text_features") or not hasattr(net, "get_image_features"):
        raise DlprioError(f"{name} does not embed both texts and images. Set embedder.search.")
    return net.eval().to(device)


def images(name: str, size: int, device: torch.device) -> Embedder:
    net = _whole(name, device)
    processor = library().AutoImageProcessor.from_pretrained(name)

    def encode(pixels: Tensor) -> Tensor:
        return torch.as_tensor(net.get_image_features(pixel_values=pixels).pooler_output)

    side = net.config.vision_config.image_size
    return ImageEmbedder(encode, processor.image_mean, processor.image_std, side, device)


class Captions(Embedder):
    def __init__(self, name: str, size: int, device: torch.device) -> None:
        self.net = _whole(name, device)
        self.device, self.tokenizer = device, library().AutoTokenizer.from_pretrained(name)

    def vectors(self, inputs: Inputs, rows: IntArray) -> Tensor:
        assert isinstance(inputs, Texts)
        # SigLIP was trained on texts that were padded to its full length, and reads the last token.
        length = self.net.config.text_config.max_position_embeddings
        tokens = self.tokenizer(
            inputs.texts(rows),
            padding="max_length",
            max_length=length,
            truncation=True,
            return_tensors="pt",
        )
        ids = tokens["input_ids"].to(self.device)
        return torch.as_tensor(self.net.get_text_features(input_ids=ids).pooler_output)
