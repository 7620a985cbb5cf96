"""The loss that a model is trained and judged by: the usual one, or the user's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data.outputs import FLOOR, OutputKind


def differentiable_logits(outputs: Tensor, kind: OutputKind) -> Tensor:
    """`data.outputs.as_logits`, with gradients."""
    if kind == "one logit":
        return torch.cat([torch.zeros_like(outputs), outputs], dim=1)
    if kind == "one prob":
        outputs = torch.cat([1 - outputs, outputs], dim=1)
    return outputs if kind == "logits" else outputs.clamp_min(FLOOR).log()


@dataclass(frozen=True)
class Objective:
    """Cross-entropy on outputs of this `kind`; the squared error of values; or `own`."""

    kind: OutputKind
    own: Callable[[Tensor, Tensor], Any] | None = None

    def mean(self, outputs: Tensor, wanted: NDArray[Any]) -> Tensor:
        """`wanted` holds class indices (items,), or targets (items, width)."""
        if self.own:  # it may hold tensors, such as class weights, and `each` has no other device
            outputs = outputs.cpu()
        dtype = outputs.dtype if self.kind == "values" else torch.int64
        targets = torch.tensor(wanted, dtype=dtype, device=outputs.device)
        if self.own is None and self.kind == "values":
            return functional.mse_loss(outputs, targets)
        if self.own is None:
            return functional.cross_entropy(differentiable_logits(outputs, self.kind), targets)
        try:
            return torch.as_tensor(self.own(outputs, targets)).mean()
        except Exception as error:
            raise DlprioError(
                f"The loss failed on outputs of shape {tuple(outputs.shape)} and targets of shape "
                f"{tuple(targets.shape)}: {describe(error)}"
            ) from error

    @torch.no_grad()
    def each(self, outputs: FloatArray, wanted: NDArray[Any]) -> FloatArray:
        """(items,). One call per item, so that the loss may reduce a batch in any way."""
        rows = torch.tensor(outputs).split(1)
        return np.array([float(self.mean(row, wanted[i : i + 1])) for i, row in enumerate(rows)])
