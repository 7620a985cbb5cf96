"""A model of audio: it gets mono samples from -1 to 1, as (items, samples) or with a channel."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data.modalities.audio import Clips
from dlprio_core.data.modalities.base import Inputs
from dlprio_core.data.split import Split
from dlprio_core.models.loading.spec import ModelSpec
from dlprio_core.models.networks.base import Batch, Network
from dlprio_core.numerics.device import to_device

SAMPLES_PER_BATCH = 2**20


class AudioNetwork(Network):
    def __init__(self, spec: ModelSpec, splits: Sequence[Split], device: torch.device) -> None:
        super().__init__(spec, "audio", device)
        self.rate = spec.settings.sample_rate or self.loaded.rate or splits[0].rate
        self.length = round(spec.settings.seconds * self.rate)
        self._with_channel = False

    def adapt(self, splits: Sequence[Split]) -> None:
        # Tried on two clips: a convolution would take one flat clip for one channel.
        pair = np.stack([self.read(splits[0], np.zeros(1, np.int64))[0]] * 2)
        for self._with_channel in (False, True):
            with suppress(DlprioError), torch.no_grad():
                self.outputs(pair)
                return
        self._with_channel = False

    def batch_size(self, split: Split) -> int:
        return int(np.clip(SAMPLES_PER_BATCH // (self.length or split.side), 1, 256))

    def read_raw(self, inputs: Inputs | None, rows: IntArray) -> Batch:
        assert isinstance(inputs, Clips)
        clips = [inputs.samples(row, self.rate, self.settings.seconds) for row in rows]
        if not self.length:
            return clips
        return np.stack([np.pad(clip, (0, self.length))[: self.length] for clip in clips])

    def feeding(self) -> dict[str, Any]:
        needs = "feature extractor" if self.loaded.prepare else ""
        clips = {"rate": self.rate, "length": self.length, "channel": self._with_channel}
        return {**clips, "needs": needs}

    def noise(self, like: Batch, count: int, generator: np.random.Generator) -> Batch:
        return generator.uniform(-1, 1, (count, len(like[0]))).astype(np.float32)

    def run(self, group: FloatArray) -> Any:
        samples = to_device(group, self.device)
        try:
            if self.loaded.prepare:
                return self.module(**self.loaded.prepare(list(group)).to(self.device))
            return self.module(samples[:, None] if self._with_channel else samples)
        except Exception as error:
            raise DlprioError(
                f"The model failed on clips of {group.shape[1]:,} samples at {self.rate:,} Hz: "
                f"{describe(error)}. If it expects others, set model.seconds and model.sample_rate."
            ) from error
