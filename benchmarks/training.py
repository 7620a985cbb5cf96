"""The seeded recipe that trains every benchmark subject."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

BATCH = 128
SHIFT = 3


def as_batch(images: NDArray[Any]) -> torch.Tensor:
    """uint8 NHW or NHWC -> float NCHW in 0..1. Vectors stay as they are."""
    if images.ndim == 2:
        return torch.from_numpy(images).float()
    pixels = torch.from_numpy(images.reshape(*images.shape[:3], -1))
    return pixels.permute(0, 3, 1, 2).float() / 255


def _flip_and_shift(batch: torch.Tensor) -> torch.Tensor:
    flip = torch.rand(len(batch), 1, 1, 1) < 0.5
    padded = nn.functional.pad(torch.where(flip, batch.flip(3), batch), [SHIFT] * 4)
    top, left = torch.randint(2 * SHIFT + 1, (2,)).tolist()
    return padded[:, :, top : top + batch.shape[2], left : left + batch.shape[3]]


def fit(
    build: Callable[[], nn.Module],
    read: Callable[[torch.Tensor], torch.Tensor],
    wanted: NDArray[Any],
    epochs: int,
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] = nn.functional.cross_entropy,
) -> nn.Module:
    """AdamW with a one-cycle schedule that peaks at 3e-3."""
    torch.manual_seed(0)
    net = build().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(net.parameters())
    steps = epochs * -(-len(wanted) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
    for _ in range(epochs):
        for rows in torch.randperm(len(wanted)).split(BATCH):
            batch = read(rows)
            layout = torch.channels_last if batch.ndim == 4 else torch.contiguous_format
            outputs = net(batch.contiguous(memory_format=layout))
            optimiser.zero_grad()
            loss(outputs, torch.from_numpy(wanted)[rows]).backward()
            optimiser.step()
            schedule.step()
    trained: nn.Module = net.eval()
    return trained


def train(
    build: Callable[[], nn.Module],
    images: NDArray[Any],
    labels: NDArray[np.int64],
    epochs: int,
    augment: bool,
) -> nn.Module:
    def read(rows: torch.Tensor) -> torch.Tensor:
        batch = as_batch(images[rows.numpy()])
        return _flip_and_shift(batch) if augment else batch

    return fit(build, read, labels, epochs)
