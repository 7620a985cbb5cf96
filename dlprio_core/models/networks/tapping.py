"""Reading a model's features as it runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

_thread = threading.local()
"""The hooks are plain functions that write here, so a tapped model can still be copied, and run
by several threads at once."""


def _keep_input(layer: nn.Module, arguments: tuple[Any, ...]) -> None:
    if (received := getattr(_thread, "received", None)) is not None:
        linear = isinstance(layer, nn.Linear)  # the others have their channels first
        received[:] = [a if linear or a.ndim < 2 else a.movedim(1, -1) for a in arguments[:1]]


def _keep_output(layer: nn.Module, _arguments: Any, output: Any) -> None:
    if (received := getattr(_thread, "received", None)) is not None:
        output = output if isinstance(output, Tensor) else output[0]
        first = output.ndim == 4 or isinstance(layer, nn.Conv1d | nn.BatchNorm1d)
        received[:] = [(output.movedim(1, -1) if first else output).clone()]


def tap(module: nn.Module, layer: str) -> list[RemovableHandle]:
    """Hook the named layer's output; or else the input of the last linear or convolutional one."""
    if layer:
        return [module.get_submodule(layer).register_forward_hook(_keep_output)]
    kinds = (nn.Linear, nn.Conv1d, nn.Conv2d)
    layers = [part for part in module.modules() if isinstance(part, kinds)]
    return [part.register_forward_pre_hook(_keep_input) for part in layers]


@contextmanager
def listening() -> Iterator[list[Tensor]]:
    """Yield the list in which tapped models, run by this thread, leave what was tapped last."""
    _thread.received = received = list[Tensor]()
    try:
        yield received
    finally:
        _thread.received = None


def features_of(received: list[Tensor], scores: Tensor) -> Tensor:
    """Average what was tapped over positions: (items, width). Failing that, use the scores."""
    last = received[0] if received else scores
    last = last if last.ndim > 1 and len(last) == len(scores) else scores
    return last.reshape(len(scores), -1, last.shape[-1]).mean(dim=1)
