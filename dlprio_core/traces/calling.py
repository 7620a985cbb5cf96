"""Calling a user's model on a batch of their own making."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence
from torch.overrides import TorchFunctionMode

from dlprio_core.core.errors import DlprioError, describe


class _LengthsOnCpu(TorchFunctionMode):
    """Nothing tells which of a batch's tensors are lengths, until the model packs with them."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "") == "_pack_padded_sequence":
            args = args[0], args[1].cpu(), *args[2:]
        return func(*args, **kwargs or {})


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor | PackedSequence):
        return value.to(device)  # type: ignore[arg-type]
    if type(value) is dict:
        return {key: _moved(part, device) for key, part in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_moved(part, device) for part in value)
    return value


def call(model: nn.Module, batch: Any) -> None:
    """Run the model on its own device and in evaluation mode, and leave it as it was."""
    several = isinstance(batch, tuple | list) and not isinstance(batch, PackedSequence)
    listed = [*batch] if several else [batch]
    given = ([], dict(batch)) if isinstance(batch, Mapping) else (listed, {})
    device = next((parameter.device for parameter in model.parameters()), torch.device("cpu"))
    modes = {part: part.training for part in model.modules()}
    try:
        model.eval()
        arguments, named = _moved(given, device)
        with nullcontext() if device.type == "cpu" else _LengthsOnCpu():
            model(*arguments, **named)
    except Exception as error:
        raise DlprioError(
            f"The model failed on a batch: {describe(error)}. A batch is the model's argument, "
            "such as one tensor of inputs; or a tuple or dict of its arguments, without labels."
        ) from error
    finally:
        for part, training in modes.items():
            part.training = training
