"""The loss that a model is trained and judged by: the usual one, or the user's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.core.task import OutputForm


@dataclass(frozen=True)
class Objective:
    """The usual loss on outputs of this `form`, or else the user's `own`."""

    form: OutputForm
    own: Callable[[Tensor, Tensor], Any] | None = None

    def mean(self, outputs: Tensor, wanted: NDArray[Any]) -> Tensor:
        """Return the mean loss of a batch. `wanted` is as `Labels.targets` gives it."""
        if self.own:  # it may hold tensors, such as class weights, and `each` has no other device
            outputs = outputs.cpu()
        dtype = outputs.dtype if wanted.dtype.kind == "f" else torch.int64
        targets = torch.tensor(wanted, dtype=dtype, device=outputs.device)
        if self.own is None:
            return self.form.training_loss(outputs, targets)
        targets = self.form.own_targets(outputs, targets)
        try:
            return torch.as_tensor(self.own(outputs, targets)).mean()
        except Exception as error:
            raise DlprioError(
                f"The loss failed on outputs of shape {tuple(outputs.shape)} and targets of shape "
                f"{tuple(targets.shape)}: {describe(error)}"
            ) from error

    @torch.no_grad()
    def each(self, outputs: FloatArray, wanted: NDArray[Any]) -> FloatArray:
        """Return each item's loss, by a call each, as the loss may reduce a batch in any way."""
        rows = torch.tensor(outputs).split(1)
        return np.array([float(self.mean(row, wanted[i : i + 1])) for i, row in enumerate(rows)])
