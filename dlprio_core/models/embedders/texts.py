"""Sentence encoders from Hugging Face, each with its own pooling."""

import numpy as np
import torch
from torch import Tensor

from dlprio_core.core.arrays import IntArray, chunks
from dlprio_core.data.modalities.base import Inputs
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.models.embedders.base import Embedder
from dlprio_core.models.embedders.pooling import own_pooling
from dlprio_core.models.loading import hub
from dlprio_core.numerics.device import reduced_precision

TOKENS = 256


class TextEmbedder(Embedder):
    def __init__(self, name: str, size: int, device: torch.device) -> None:
        net = hub.backbone(name, "text", device)
        self.net = net.get_encoder() if net.config.is_encoder_decoder else net
        self.device, self.pooling = device, own_pooling(name).to(device)
        tokenizer = hub.library().AutoTokenizer.from_pretrained(name)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        self.tokenize = hub.batch_tokenizer(tokenizer, net, size or TOKENS)

    def vectors(self, inputs: Inputs, rows: IntArray) -> Tensor:
        assert isinstance(inputs, Texts)
        texts, pooled = inputs.texts(rows), []
        order = np.argsort([len(text) for text in texts])  # like lengths need little padding
        for part in chunks(order, 16 if self.device.type == "cpu" else len(rows)):
            tokens = self.tokenize([texts[index] for index in part]).to(self.device)
            with reduced_precision(self.device):
                states = self.net(**tokens).last_hidden_state.float()
            pooled.append(self.pooling(states, tokens["attention_mask"]))
        return torch.cat(pooled)[np.argsort(order)]
