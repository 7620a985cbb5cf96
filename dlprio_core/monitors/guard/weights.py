"""Digests by which a guard knows its model's weights, on any device and in any precision."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from dlprio_core.core.files import digest

ROUNDINGS = (), (torch.float16,), (torch.bfloat16,), (torch.float16, torch.bfloat16)
STATISTICS = "running_mean", "running_var"
Digests = Sequence[tuple[Sequence[int], Sequence[str]]]
"""Each weight tensor's shape, and its digest after each of ROUNDINGS."""


def _weights(model: nn.Module) -> list[Tensor]:
    # An embedding with a `max_norm` rewrites its own weights as it runs.
    moving = {id(part.weight) for part in model.modules() if getattr(part, "max_norm", None)}
    statistics = [kept for name, kept in model.named_buffers() if name.endswith(STATISTICS)]
    return [
        weight
        for weight in (*model.parameters(), *statistics)
        if type(weight.data) is Tensor
        and weight.is_floating_point()
        and weight.layout == torch.strided
        and not weight.is_meta
        and id(weight) not in moving
    ]


def _digests(weight: Tensor) -> Iterator[str]:
    whole = weight.detach().cpu().float()
    for steps in ROUNDINGS:
        rounded = whole
        for precision in steps:
            rounded = rounded.to(precision)
        yield digest(rounded.float().numpy().tobytes())[:16]


def digests_of(model: nn.Module) -> Digests:
    return [(list(weight.shape), list(_digests(weight))) for weight in _weights(model)]


def has_weights(model: nn.Module, wanted: Digests) -> bool | None:
    """Return whether the model has the wanted weights, whatever their names and order.

    None if that cannot be told: it hides them, they were fused or quantised, or it has more.
    """
    weights = _weights(model)
    shapes = Counter(tuple(shape) for shape, _ in wanted)
    if not shapes or not shapes <= Counter(tuple(weight.shape) for weight in weights):
        return None
    known = {each for _, digests in wanted for each in digests}
    matched = {next((each for each in _digests(weight) if each in known), "") for weight in weights}
    if not all(matched.intersection(digests) for _, digests in wanted):
        return False
    return True if len(weights) == len(wanted) else None


@contextmanager
def modules_behind(model: object) -> Iterator[nn.Module]:
    """Yield a module itself; or, for a function, a list that gathers those which it then runs."""
    if isinstance(model, nn.Module):
        yield model
        return
    ran, thread = nn.ModuleList(), threading.get_ident()

    def note(module: nn.Module, _arguments: object) -> None:
        if threading.get_ident() == thread and not any(module is m for m in ran.modules()):
            ran.append(module)

    with nn.modules.module.register_module_forward_pre_hook(note):
        yield ran


def revision(model: nn.Module) -> list[tuple[int, int]]:
    """Return what changes when a model is trained or given other weights, without reading them."""
    return [(id(p), 0 if p.is_inference() else p._version) for p in model.parameters()]
