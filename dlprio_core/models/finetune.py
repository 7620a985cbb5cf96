"""Fine-tuning a copy of a user's model."""

import copy
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from dlprio_core.arrays import IntArray, chunks
from dlprio_core.data.outputs import FLOOR, OutputKind
from dlprio_core.errors import DlprioError
from dlprio_core.models.network import Batch, Network, by_shape
from dlprio_core.settings import MutantSettings

MOMENTUM = 0.9
LARGEST_GRADIENT = 5.0


def _as_logits(outputs: Tensor, kind: OutputKind) -> Tensor:
    """`data.outputs.as_logits`, with gradients."""
    if kind == "one logit":
        return torch.cat([torch.zeros_like(outputs), outputs], dim=1)
    if kind == "one prob":
        outputs = torch.cat([1 - outputs, outputs], dim=1)
    return outputs if kind == "logits" else outputs.clamp_min(FLOOR).log()


def _trainable_copy(network: Network) -> Network:
    twin = copy.copy(network)
    twin.module = copy.deepcopy(network.module)
    parameters = list(twin.module.parameters())
    if not parameters:
        raise DlprioError("The model has no parameters, so it cannot be fine-tuned.")
    if not any(parameter.requires_grad for parameter in parameters):
        twin.module.requires_grad_(True)
    return twin


def _backward(network: Network, batch: Batch, labels: IntArray, kind: OutputKind) -> None:
    # Batch statistics mean nothing for one image, or for images split up by their size.
    network.module.train(len(batch) > 1 and len(by_shape(batch)) == 1)
    targets = torch.tensor(labels, device=network.device)
    nn.functional.cross_entropy(_as_logits(network.outputs(batch), kind), targets).backward()


def fine_tune(
    network: Network,
    read: Callable[[IntArray], Batch],
    rows: IntArray,
    labels: IntArray,
    kind: OutputKind,
    settings: MutantSettings,
    seed: int,
    advance: Callable[[int], None],
) -> Network:
    """A copy trained by SGD on `rows`. `labels` has one entry for every item of the split."""
    twin = _trainable_copy(network)
    parameters = list(twin.module.parameters())
    optimiser = torch.optim.SGD(parameters, settings.learning_rate, momentum=MOMENTUM)
    generator = np.random.default_rng(seed)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        for _ in range(settings.epochs):
            for part in chunks(generator.permutation(rows), settings.batch_size):
                optimiser.zero_grad()
                _backward(twin, read(part), labels[part], kind)
                nn.utils.clip_grad_norm_(parameters, LARGEST_GRADIENT)
                optimiser.step()
                advance(len(part))
    twin.module.eval()
    return twin


def seconds_per_item(network: Network, read: Callable[[], Batch], kind: OutputKind) -> float:
    """The measured cost of training on one item once, reading included."""
    twin = _trainable_copy(network)
    times: list[float] = []
    with torch.random.fork_rng([]):
        while len(times) < 2 or (len(times) < 8 and sum(times) < 1):
            started = time.perf_counter()
            batch = read()
            _backward(twin, batch, np.zeros(len(batch), np.int64), kind)
            next(twin.module.parameters()).sum().item()  # waits for the GPU
            times.append(time.perf_counter() - started)
    return float(np.median(times[1:])) / len(batch)
