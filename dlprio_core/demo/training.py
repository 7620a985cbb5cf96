"""Training the demo's models."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from dlprio_core.core.arrays import chunks
from dlprio_core.core.progress import Progress
from dlprio_core.demo.data import Part
from dlprio_core.models.networks.images import as_tensor
from dlprio_core.models.training.finetune import save_tensors
from dlprio_core.numerics.device import choose

BATCH = 64


def train(
    build: Callable[[], torch.nn.Module],
    part: Part,
    weights: Path,
    plan: tuple[str, int, float],
    device_name: str,
    progress: Progress,
) -> None:
    """Train and save a model. `plan` is its title, its epochs and its highest learning rate."""
    title, epochs, rate = plan
    device = choose(device_name)
    torch.manual_seed(0)
    generator = np.random.default_rng(0)
    model = build().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    images = as_tensor(part.images[..., None], device)
    labels = torch.tensor(part.labels, device=device)
    steps = [r for _ in range(epochs) for r in chunks(generator.permutation(len(labels)), BATCH)]
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=len(steps))
    for step, rows in enumerate(steps):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
        optimiser.step()
        schedule.step()
        progress(f"Training the demo's {title}", step + 1, len(steps))
    save_tensors(model.state_dict(), weights)
