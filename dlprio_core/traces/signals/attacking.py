"""Attacking a project's model where its input is continuous."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.traces.sequences import Sequences
from dlprio_core.traces.signals.tracer import Tracer


class Target:
    """One batch, with its pixels or samples open to change; or for text, its embedded words."""

    def __init__(self, tracer: Tracer, raw: Sequence[Any], group: Any) -> None:
        self.tracer, self.raw, self.group = tracer, raw, group
        seen: list[Tensor] = []

        def keep(value: Tensor) -> Tensor:
            seen.append(value.clone())
            return value

        with torch.no_grad(), self._through(keep):
            tracer.network.run(group)
        if not seen or not seen[0].is_floating_point():
            raise DlprioError("An attack needs a model of pixels or samples, or an nn.Embedding.")
        self._time_first = len(seen[0]) != len(raw)
        self._device = seen[0].device
        self.inputs: FloatArray = self._turned(seen[0]).float().cpu().contiguous().numpy()
        probe = torch.tensor(self.inputs, requires_grad=True)
        with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
            total = self.logits(probe).sum()
            moved = total.requires_grad and torch.autograd.grad(total, probe, allow_unused=True)[0]
        if not isinstance(moved, Tensor):
            raise DlprioError(
                "The model gives no gradient for its input, as after a threshold or a detach, so "
                "these attacks cannot run."
            )

    def _turned(self, values: Tensor) -> Tensor:
        return values.transpose(0, 1) if self._time_first else values

    @contextmanager
    def _through(self, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        module = self.tracer.network.module
        table = next((part for part in module.modules() if isinstance(part, nn.Embedding)), None)

        def first(_module: nn.Module, arguments: Any, named: dict[str, Any]) -> Any:
            if arguments:
                return (change(arguments[0]), *arguments[1:]), named
            name = next(iter(named))
            return arguments, named | {name: change(named[name])}

        if self.tracer.signals.dataset.modality != "text":
            hook = module.register_forward_pre_hook(first, with_kwargs=True)
        elif table is not None:
            hook = table.register_forward_hook(lambda _table, _ids, output: change(output))
        else:
            raise DlprioError(
                "An attack on text moves its embedded words, and needs an nn.Embedding."
            )
        with hook:
            yield

    def _forward(self, inputs: Tensor) -> Any:
        with self._through(lambda _: self._turned(inputs).to(self._device).contiguous()):
            return self.tracer.network.run(self.group)

    def logits(self, inputs: Tensor) -> Tensor:
        outputs = self.tracer.network.scores(self._forward(inputs), len(inputs))
        return self.tracer.form.differentiable_scores(outputs).cpu()

    def run(self, inputs: FloatArray) -> tuple[FloatArray, Sequences]:
        return self.tracer.record(partial(self._forward, torch.tensor(inputs)), self.raw)
