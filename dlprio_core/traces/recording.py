"""The hidden state at each step of an unmodified recurrent model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence, pad_sequence
from torch.overrides import TorchFunctionMode

from dlprio_core.core.errors import DlprioError, describe, did_you_mean
from dlprio_core.models.networks.base import RECURRENT
from dlprio_core.traces.sequences import Sequences


@dataclass
class Recording:
    """What one forward pass left behind."""

    outputs: dict[nn.Module, list[Any]] = field(default_factory=dict)
    """By layer, with the one that ran last at the end."""
    tokens: tuple[Tensor, int] | None = None
    """The first ids to be embedded, and the id that pads them."""
    arguments: tuple[tuple[Any, ...], dict[str, Any]] = ((), {})


def _batch_first(layer: nn.Module) -> bool | None:
    """Return the layer's `batch_first`, or else that of a recurrent one inside it."""
    said = (getattr(part, "batch_first", None) for part in layer.modules())
    return next((first for first in said if first is not None), None)


def _first(output: Any) -> Any:
    while isinstance(output, tuple | list) and not isinstance(output, PackedSequence):
        output = output[0]
    return output


def _steps(layer: nn.Module, output: Any, count: int | None) -> tuple[Tensor, Tensor]:
    """Return one call's states (items, steps, width), and which are real (items, steps)."""
    if isinstance(output := _first(output), PackedSequence):
        states, lengths = pad_packed_sequence(output, batch_first=True)
        return states, torch.arange(states.shape[1]) < lengths[:, None]
    if not isinstance(output, Tensor) or output.ndim > 3:
        raise DlprioError("The traced layer must return a hidden state, or a sequence of them.")
    if output.ndim < 3:  # a sequence with no batch; or a cell's one step
        whole = isinstance(layer, nn.RNNBase)
        states = output[None] if whole else output.reshape(-1, 1, output.shape[-1])
    else:
        first = _batch_first(layer)
        telling = count in output.shape[:2] and output.shape[0] != output.shape[1]
        if telling and not isinstance(layer, nn.RNNBase):  # a wrapper may have turned it
            first = len(output) == count
        states = output.transpose(0, 1) if first is False else output
    return states, torch.ones(states.shape[:2], dtype=torch.bool)


def _given(result: Any) -> tuple[Tensor, Tensor]:
    """Read a callback's states: (items, steps, width), with lengths or not; or one per item."""
    with_lengths = isinstance(result, tuple) and len(result) == 2 and result[0].ndim == 3
    states, lengths = result if with_lengths else (result, [len(item) for item in result])
    states = states if isinstance(states, Tensor) else pad_sequence(list(states), batch_first=True)
    if states.ndim != 3:
        raise ValueError(f"its states have shape {tuple(states.shape)}")
    return states, torch.arange(states.shape[1]) < torch.as_tensor(lengths).cpu()[:, None]


def real_steps(states: Tensor, real: Tensor) -> Sequences:
    """Keep those of the states (items, steps, width) that the mask (items, steps) marks."""
    return Sequences(states.float().cpu()[real].numpy(), real.sum(1).cumsum(0).numpy())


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


def _call(model: nn.Module, batch: Any) -> None:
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


class Recorder:
    """Reads `layer`, by default the recurrent one that runs last; or what `states` returns.

    `states(model, *arguments)` is for a model whose cells are no modules.
    """

    def __init__(
        self, model: nn.Module, layer: str = "", states: Callable[..., Any] | None = None
    ) -> None:
        if not isinstance(model, nn.Module):
            raise DlprioError(f"The model is {type(model).__name__}, not a torch.nn.Module.")
        self.model, self.states = model, states
        named = dict(model.named_modules())
        if layer and layer not in named:
            raise DlprioError(f'The model has no layer "{layer}".{did_you_mean(layer, named)}')
        recurrent = [part for part in named.values() if isinstance(part, RECURRENT)]
        chosen = [named[layer]] if layer else recurrent
        self.layers = [] if states else chosen
        if not self.layers and not states:
            raise DlprioError(
                "The model has no nn.LSTM, nn.GRU or nn.RNN. For a cell of your own, name its "
                "layer, or give a function that returns its states."
            )
        self._time_first = any(_batch_first(layer) is False for layer in self.layers)

    def run(self, batch: Any) -> Sequences:
        """Call the model on a batch of a user's own making, and return its hidden states."""
        with torch.no_grad(), self.recording() as kept:
            _call(self.model, batch)
        return real_steps(*self.sequences(kept))

    @contextmanager
    def recording(self) -> Iterator[Recording]:
        """Keep what the model's layers give while the block runs it."""
        kept = Recording()

        def keep(layer: nn.Module, _arguments: Any, output: Any) -> None:
            kept.outputs[layer] = [*kept.outputs.pop(layer, []), output]

        def keep_tokens(table: nn.Module, arguments: tuple[Any, ...]) -> None:
            if kept.tokens is None and arguments:
                kept.tokens = arguments[0], getattr(table, "padding_idx", None) or 0

        def keep_arguments(_model: nn.Module, *both: Any) -> None:
            kept.arguments = both

        with ExitStack() as hooks:
            hook = self.model.register_forward_pre_hook(keep_arguments, with_kwargs=True)
            hooks.enter_context(hook)
            for layer in self.layers:
                hooks.enter_context(layer.register_forward_hook(keep))
            for table in self.model.modules():
                if isinstance(table, nn.Embedding):
                    hooks.enter_context(table.register_forward_pre_hook(keep_tokens))
            yield kept

    def _unpadded(self, kept: Recording, real: Tensor) -> Tensor:
        """Unmark the steps that read padding at either end of a text."""
        if kept.tokens is None or kept.tokens[0].ndim != 2:
            return real
        ids, padding = kept.tokens
        count, steps = real.shape
        if ids.shape[0] != ids.shape[1]:  # else as it was last time, or as the layer reads
            self._time_first = ids.shape[0] != count
        words = ((ids.T if self._time_first else ids) != padding).cpu()
        if (mask := kept.arguments[1].get("attention_mask")) is not None:
            words = mask.bool().cpu()
        if words.shape != real.shape:
            return real
        inner = words.cummax(1).values & words.flip(1).cummax(1).values.flip(1)
        inner[~inner.any(dim=1), steps - 1] = True
        return inner

    def sequences(self, kept: Recording, count: int | None = None) -> tuple[Tensor, Tensor]:
        """Return the states (items, steps, width), and a mask of those that are not padding."""
        if self.states:
            try:
                with torch.no_grad():
                    result = self.states(self.model, *kept.arguments[0], **kept.arguments[1])
                states, real = _given(result)
                measured = not isinstance(result, Tensor)
            except Exception as error:
                raise DlprioError(
                    f"The function for states failed: {describe(error)}. It takes the model and "
                    "its arguments, and returns (items, steps, width)."
                ) from error
        elif not kept.outputs:
            raise DlprioError("The traced layer did not run.")
        else:
            layer, calls = list(kept.outputs.items())[-1]
            measured = isinstance(_first(calls[0]), PackedSequence)
            parts = [_steps(layer, output, count) for output in calls]
            if len({len(part) for part, _ in parts}) > 1:
                raise DlprioError("The traced layer ran on batches of several sizes in one pass.")
            states, real = (torch.cat(each, dim=1) for each in zip(*parts, strict=True))
        if count is not None and len(states) != count:
            if self.states:
                raise DlprioError(
                    f"The function for states gave {len(states)} sequences for {count} items. "
                    "Return (items, steps, width), with the items first."
                )
            raise DlprioError(
                f"The traced layer read {len(states)} sequences for {count} items. Name another."
            )
        return states.detach(), real if measured else self._unpadded(kept, real)
