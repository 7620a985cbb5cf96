"""What an embedder provides."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray
from dlprio_core.data.modalities.base import Inputs
from dlprio_core.numerics.device import Shrinking


class Embedder(ABC):
    @property
    def batch_size(self) -> int:
        return 128

    def read(self, inputs: Inputs, rows: IntArray) -> Any:
        """Read what `vectors` takes, an entry per row. It may run ahead, in another thread."""
        return rows

    @abstractmethod
    def vectors(self, inputs: Inputs, batch: Any) -> Tensor: ...

    @cached_property
    def _shrinking(self) -> Shrinking:
        return Shrinking()

    @torch.no_grad()
    def embed(self, inputs: Inputs, rows: IntArray, batch: Any = None) -> FloatArray:
        """Return vectors (rows, width) of length 1, in half precision to save disk."""

        def embedded(part: Any) -> Arrays:
            return {"vectors": normalize(self.vectors(inputs, part).float()).half().cpu().numpy()}

        batch = self.read(inputs, rows) if batch is None else batch
        return self._shrinking.joined(embedded, batch)["vectors"]
