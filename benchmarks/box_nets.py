"""A small detector of objects' centres and sizes (after Zhou et al. 2019), trained out of fold."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from dlprio_core.tasks.detection.geometry import Flat
from dlprio_core.tasks.detection.task import LEAST

SIZE, CELL, FOLDS, EPOCHS, BATCH = (160, 120), 16, 3, 30, 8
"""A cell of the output is this many pixels of an image of 640 x 480."""


def _net(classes: int) -> nn.Module:
    def layer(before: int, after: int, stride: int = 1, spread: int = 1) -> list[nn.Module]:
        return [
            nn.Conv2d(before, after, 3, stride, spread, spread),
            nn.BatchNorm2d(after),
            nn.ReLU(),
        ]

    layers = [*layer(3, 16, 2), *layer(16, 32, 2), *layer(32, 32), *layer(32, 32, 1, 2)]
    return nn.Sequential(
        *layers, *layer(32, 32, 1, 4), *layer(32, 32), nn.Conv2d(32, classes + 4, 1)
    )


def _grid() -> Tensor:
    """Each cell's centre as x and y, in cells: (2, height, width)."""
    return torch.stack(torch.meshgrid(torch.arange(40), torch.arange(30), indexing="xy")) + 0.5


def _targets(boxes: Flat, count: int, classes: int) -> Tensor:
    """A peak for each box, and near it the distances to its four sides."""
    grid, targets = _grid(), torch.zeros(count, classes + 4, 30, 40)
    for image, corners, index in zip(
        boxes.images, torch.tensor(boxes.corners / CELL), boxes.classes, strict=True
    ):
        start, end = corners.float().view(2, 2, 1, 1)
        gaps = (grid - (start + end) / 2) / ((end - start) / 6).clamp(min=0.6)
        peak = torch.exp(-gaps.square().sum(0) / 2)
        nearest = peak > targets[image, :classes].amax(0)
        targets[image, classes:][:, nearest] = torch.cat([grid - start, end - grid])[:, nearest]
        targets[image, index] = torch.maximum(targets[image, index], peak / peak.max())
    return targets


def _trained(images: Tensor, targets: Tensor, classes: int) -> nn.Module:
    net = _net(classes)
    optimiser = torch.optim.AdamW(net.parameters())
    steps = [rows for _ in range(EPOCHS) for rows in torch.randperm(len(images)).split(BATCH)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, len(steps))
    for rows in steps:
        batch, wanted = images[rows], targets[rows]
        for axis, order in ((3, [2, 1, 0, 3]), (2, [0, 3, 2, 1])):
            if torch.rand(1) < 0.5:
                batch, wanted = batch.flip(axis), wanted.flip(axis)
                wanted[:, classes:] = wanted[:, classes:][:, order]
        peaks, weights, outputs = wanted[:, :classes], wanted[:, :classes].amax(1) ** 2, net(batch)
        off = (outputs[:, classes:] - wanted[:, classes:]).abs().mean(1)
        loss = 50 * functional.binary_cross_entropy_with_logits(outputs[:, :classes], peaks)
        optimiser.zero_grad()
        (loss + (off * weights).sum() / weights.sum()).backward()
        optimiser.step()
        schedule.step()
    return net.eval()


def out_of_fold(paths: Sequence[str], given: Flat, classes: int) -> Flat:
    torch.manual_seed(0)
    pixels = np.stack([np.asarray(Image.open(path).convert("RGB").resize(SIZE)) for path in paths])
    images, targets = (
        torch.tensor(pixels).permute(0, 3, 1, 2) / 255,
        _targets(given, len(paths), classes),
    )
    outputs, folds = torch.zeros_like(targets), torch.arange(len(paths)) % FOLDS
    for fold in range(FOLDS):
        net = _trained(images[folds != fold], targets[folds != fold], classes)
        with torch.no_grad():
            outputs[folds == fold] = net(images[folds == fold])
    sure = outputs[:, :classes].sigmoid()
    is_peak = (sure == functional.max_pool2d(sure, 3, 1, 1)) & (sure >= LEAST)
    image, index, y, x = is_peak.nonzero().T
    reach = outputs[image, classes:, y, x].clamp(min=0.1) * torch.tensor([-1, -1, 1, 1])
    corners = (CELL * (_grid()[:, y, x].T.tile(2) + reach)).numpy().clip(0, [640, 480] * 2)
    return Flat(image.numpy(), corners, sure[is_peak].double().numpy(), index.numpy())
