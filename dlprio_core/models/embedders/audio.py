"""Audio encoders from Hugging Face, such as Whisper's and wav2vec 2.0."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.data.modalities.audio import Clips
from dlprio_core.data.modalities.base import Inputs
from dlprio_core.models.embedders.base import Embedder
from dlprio_core.models.loading import hub

SECONDS = 30
WHISPER_FRAMES_PER_SECOND = 50


class AudioEmbedder(Embedder):
    def __init__(self, name: str, size: int, device: torch.device) -> None:
        net = hub.backbone(name, "audio", device)
        self.net = net.get_encoder() if net.config.is_encoder_decoder else net
        self.device = device
        self.extractor = hub.library().AutoFeatureExtractor.from_pretrained(name)
        self.seconds = min(size or SECONDS, SECONDS)
        is_whisper = net.config.model_type == "whisper"
        self.positions = self.net.embed_positions.weight if is_whisper else None

    @property
    def batch_size(self) -> int:
        return 16

    def _states(self, samples: FloatArray) -> Tensor:
        """Encode one clip: (samples,) -> (frames, width)."""
        rate, options, frames = self.extractor.sampling_rate, {}, None
        if self.positions is not None:
            # Whisper pads to 30 s, which would make a short clip 30 times as slow.
            seconds = math.ceil(len(samples) / rate)
            self.net.config.max_source_positions = count = seconds * WHISPER_FRAMES_PER_SECOND
            self.net.embed_positions = nn.Embedding.from_pretrained(self.positions[:count])
            options = {"max_length": seconds * rate}
            frames = max(2, len(samples) * WHISPER_FRAMES_PER_SECOND // rate)
        samples = np.pad(samples, (0, max(0, rate // 10 - len(samples))))
        prepared = self.extractor(samples, sampling_rate=rate, return_tensors="pt", **options)
        inputs = prepared.get("input_features", prepared.get("input_values")).to(self.device)
        states: Tensor = self.net(inputs).last_hidden_state[0, :frames]
        return states

    def vectors(self, inputs: Inputs, rows: IntArray) -> Tensor:
        """Return the mean state, and how it changes from the first half to the second."""
        assert isinstance(inputs, Clips)
        vectors = []
        for row in rows.tolist():
            samples = inputs.samples(row, self.extractor.sampling_rate, self.seconds)
            states = self._states(0.5 * samples / max(np.abs(samples).max(), 1e-6))
            first, second = (half.mean(dim=0) for half in states.tensor_split(2))
            vectors.append(torch.cat([first + second, first - second]))
        return torch.stack(vectors)
