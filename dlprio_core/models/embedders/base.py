"""What an embedder provides."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dlprio_core.arrays import FloatArray, IntArray
from dlprio_core.data.modalities.base import Inputs


class Embedder(ABC):
    @property
    def batch_size(self) -> int:
        return 128

    @abstractmethod
    def vectors(self, inputs: Inputs, rows: IntArray) -> Tensor: ...

    @torch.no_grad()
    def embed(self, inputs: Inputs, rows: IntArray) -> FloatArray:
        """(rows,) -> (rows, width), of length 1, in half precision to save disk."""
        return normalize(self.vectors(inputs, rows).float()).half().cpu().numpy()
