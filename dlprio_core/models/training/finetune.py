"""Fine-tuning a copy of a user's model."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import nn

from dlprio_core.core.arrays import IntArray, chunks
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import write_atomically
from dlprio_core.core.settings import MutantSettings
from dlprio_core.data.split import Split
from dlprio_core.models.networks.base import Batch, Network
from dlprio_core.models.training.objective import Objective
from dlprio_core.numerics.device import Shrinking, free_memory

LARGEST_GRADIENT = 5.0
CHECKPOINT_SECONDS = 20.0
WARM_UP_STEPS = 50


@dataclass(frozen=True)
class TrainingSet:
    """What to train on. `wanted` has a label or targets for every item of the split.

    The items of a second split, `also`, are numbered on from those of the first.
    """

    split: Split
    rows: IntArray
    wanted: NDArray[Any]
    objective: Objective
    also: Split | None = None

    def read(self, network: Network, rows: IntArray) -> Batch:
        first = rows < len(self.split)
        if self.also is None or first.all():
            return network.read(self.split, rows)
        own = iter(network.read(self.split, rows[first]) if first.any() else ())
        others = iter(network.read(self.also, rows[~first] - len(self.split)))
        return [next(own if is_first else others) for is_first in first]


def _layers_in_order(network: Network, batch: Batch) -> list[nn.Module]:
    """List the modules that own parameters, in the order in which they last run."""
    order: list[nn.Module] = []
    owners = [m for m in network.module.modules() if list(m.parameters(recurse=False))]
    hooks = [m.register_forward_hook(lambda layer, *_: order.append(layer)) for m in owners]
    with torch.no_grad():
        network.outputs(batch)
    for hook in hooks:
        hook.remove()
    return list(dict.fromkeys(order[::-1]))[::-1]


def _trainable_copy(network: Network, training_set: TrainingSet, last_layers: int) -> Network:
    """Copy the network. With `last_layers`, freeze all before that many layers with a matrix."""
    twin = copy.copy(network)
    with torch.no_grad():  # or a TorchScript copy's weights would pass their gradients back
        # Moving a recurrent layer, even to where it is, lays its weights out for cuDNN again.
        twin.module = copy.deepcopy(network.module).to(network.device)
    twin.shrinking = Shrinking()
    parameters = list(twin.module.parameters())
    for parameter, original in zip(parameters, network.module.parameters(), strict=True):
        parameter.requires_grad_(original.requires_grad)
    if not parameters:
        raise DlprioError("The model has no parameters, so it cannot be fine-tuned.")
    if last_layers:
        layers = _layers_in_order(twin, training_set.read(network, training_set.rows[:2]))
        matrices = [i for i, m in enumerate(layers) if any(p.ndim > 1 for p in m.parameters(False))]
        twin.module.requires_grad_(False)
        for layer in layers[min(matrices[-last_layers:], default=0) :]:
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad_(True)
    elif not any(parameter.requires_grad for parameter in parameters):
        twin.module.requires_grad_(True)
    return twin


def _set_normalising(network: Network, part: Batch, frozen: bool) -> None:
    """Freeze the batch statistics for one item, or for items that are split up by their size."""
    whole = not frozen and len(part) > 1 and len(network.groups(part)) == 1
    for layer in network.module.modules():
        if getattr(layer, "track_running_stats", False):
            layer.train(whole and all(p.requires_grad for p in layer.parameters()))


def _backward(
    network: Network, training_set: TrainingSet, rows: IntArray, gently: bool = False
) -> None:
    """Compute a batch's gradients. One that does not fit in memory is taken in parts."""
    batch, wanted = training_set.read(network, rows), training_set.wanted[rows]
    network.module.train()
    while True:
        size = min(len(batch), network.shrinking.size)
        try:
            for places in (p for each in network.training_parts(batch) for p in chunks(each, size)):
                part = (
                    batch[places] if isinstance(batch, np.ndarray) else [batch[p] for p in places]
                )
                targets = wanted[places]
                _set_normalising(network, part, gently)
                share = len(part) / len(batch)
                (training_set.objective.mean(network.outputs(part), targets) * share).backward()
            return
        except Exception as error:
            network.shrinking.shrink(error, size)
        network.module.zero_grad()
        free_memory()


def _optimiser(parameters: list[nn.Parameter], settings: MutantSettings) -> torch.optim.Optimizer:
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.optimiser == "sgd":
        return torch.optim.SGD(parameters, rate, settings.momentum, weight_decay=decay)
    # One pass over the parameters, and not a dozen. On a GPU the default is quick already.
    fused = all(each.device.type == "cpu" and each.is_contiguous() for each in parameters) or None
    kind = torch.optim.Adam if settings.optimiser == "adam" else torch.optim.AdamW
    return kind(parameters, rate, (settings.momentum, 0.999), weight_decay=decay, fused=fused)


def save_tensors(tensors: dict[str, Any], path: Path) -> None:
    """Save copies of the tensors, since the format takes neither shared nor strided memory."""
    copies = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    write_atomically(path, save(copies))  # the library's own writer hides a full disk's error


def load_checkpoint(path: Path) -> dict[str, torch.Tensor] | None:
    """Return its tensors; or None if it is missing or damaged, so that training starts again."""
    try:
        return load(path.read_bytes())
    except (FileNotFoundError, SafetensorError):
        return None


def _save(path: Path, module: nn.Module, optimiser: torch.optim.Optimizer, step: int) -> None:
    frozen = {name for name, p in module.named_parameters() if not p.requires_grad}
    tensors = {f"model/{k}": v for k, v in module.state_dict().items() if k not in frozen}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{k}": v for k, v in state.items() if v is not None}
    save_tensors({**tensors, "run/step": torch.tensor(step)}, path)


def _resume(saved: dict[str, Any], module: nn.Module, optimiser: torch.optim.Optimizer) -> int:
    parts: dict[str, dict[str, Any]] = {}
    for key, value in saved.items():
        owner, _, name = key.partition("/")
        parts.setdefault(owner, {})[name] = value
    module.load_state_dict(parts.pop("model"), strict=False)
    step = int(parts.pop("run")["step"])
    state = {int(index): values for index, values in parts.items()}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    return step


def fine_tune(
    network: Network,
    training_set: TrainingSet,
    settings: MutantSettings,
    seed: int,
    checkpoint: Path,
    report: Callable[[int], None],
    annealed: bool = False,
    gently: bool = False,
) -> Network:
    """Return a trained copy. It resumes from `checkpoint`, and reports the items trained on.

    If `annealed`, the learning rate falls to nothing, so that the last few batches decide little.
    A last layer that was fitted to the present features needs them changed `gently`: the batch
    statistics stay as they are, and the rate rises from nothing.
    """
    twin = _trainable_copy(network, training_set, settings.last_layers)
    parameters = [parameter for parameter in twin.module.parameters() if parameter.requires_grad]
    optimiser, generator = _optimiser(parameters, settings), np.random.default_rng(seed)
    start = _resume(state, twin.module, optimiser) if (state := load_checkpoint(checkpoint)) else 0
    epochs = (generator.permutation(training_set.rows) for _ in range(settings.epochs))
    steps = (rows for epoch in epochs for rows in chunks(epoch, settings.batch_size))
    done, total, saved = 0, settings.epochs * len(training_set.rows), time.monotonic()
    with torch.random.fork_rng([]):
        for step, rows in enumerate(steps):
            done += len(rows)
            if step < start:
                continue
            torch.manual_seed(seed + step)  # so that a resumed run draws the same dropout
            if annealed:
                left = 1 - (done - len(rows)) / total
                warm = min(1, (step + 1) / WARM_UP_STEPS) if gently else 1
                optimiser.param_groups[0]["lr"] = settings.learning_rate * left * warm
            optimiser.zero_grad()
            _backward(twin, training_set, rows, gently)
            nn.utils.clip_grad_norm_(parameters, LARGEST_GRADIENT)
            optimiser.step()
            is_due = time.monotonic() - saved >= CHECKPOINT_SECONDS or done == total
            try:
                report(done)
            except BaseException:  # it is interrupted, and between steps nothing need be lost
                is_due = True
                raise
            finally:
                if is_due:
                    _save(checkpoint, twin.module, optimiser, step + 1)
                    saved = time.monotonic()
    twin.module.eval()
    return twin


def seconds_per_item(network: Network, training_set: TrainingSet, last_layers: int) -> float:
    """Measure the cost of training on one item once, reading included."""
    twin = _trainable_copy(network, training_set, last_layers)
    times: list[float] = []
    with torch.random.fork_rng([]):
        while len(times) < 2 or (len(times) < 8 and sum(times) < 1):
            started = time.perf_counter()
            _backward(twin, training_set, training_set.rows)
            next(twin.module.parameters()).sum().item()  # waits for the GPU
            times.append(time.perf_counter() - started)
    return float(np.median(times[1:])) / len(training_set.rows)
