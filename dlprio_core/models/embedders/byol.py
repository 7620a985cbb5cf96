"""BYOL (Grill et al. 2020): an encoder trained, without labels, on a project's own images."""

import copy
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dlprio_core.core.arrays import IntArray, Pixels
from dlprio_core.models.embedders.images import ImageEmbedder, Quarters
from dlprio_core.models.networks.images import as_tensor
from dlprio_core.models.training.finetune import load_checkpoint, save_tensors
from dlprio_core.numerics.device import reduced_precision

WIDTHS = (32, 64, 128, 256)
BATCH = 128
LEARNING_RATE = 2e-3
TARGET_DECAY = 0.99
SMALLEST_CROP = 0.4
MEAN, STD = 0.5, 0.25


def _encoder() -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, width in zip((3, *WIDTHS), WIDTHS, strict=False):
        convolution = nn.Conv2d(before, width, 3, stride=1 if before == 3 else 2, padding=1)
        layers += [convolution, nn.BatchNorm2d(width), nn.ReLU()]
    return nn.Sequential(*layers, Quarters(), nn.Flatten())


def _head(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 128))


def random_view(images: Tensor) -> Tensor:
    """Give each image of a batch a crop, brightness, contrast and saturation of its own.

    No mirror and no change of hue: in an unknown domain, either may change the class.
    torchvision's transforms would draw one setting for the whole batch.
    """
    count = len(images)

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(count, *shape).uniform_(low, high).to(images.device)

    scale = (uniform(SMALLEST_CROP, 1, 1).sqrt() * uniform(0.87, 1.15, 2)).clamp(max=1)
    offset = uniform(-1, 1, 2) * (1 - scale)
    crops = torch.cat([scale.diag_embed(), offset[:, :, None]], dim=2)
    grid = functional.affine_grid(crops, list(images.shape), align_corners=False)
    # Keeping to the outer pixels' centres is border padding, which MPS lacks.
    reach = 1 - 1 / grid.new_tensor([images.shape[3], images.shape[2]])
    view = functional.grid_sample(images, grid.clamp(-reach, reach), align_corners=False)
    grey = view.mean(dim=1, keepdim=True)
    coloured = grey + (view - grey) * uniform(0.6, 1.4, 1, 1, 1)
    view = torch.where(uniform(0, 1, 1, 1, 1) > 0.2, coloured, grey)
    level = view.mean(dim=(1, 2, 3), keepdim=True)
    view = (level + (view - level) * uniform(0.6, 1.4, 1, 1, 1)) * uniform(0.6, 1.4, 1, 1, 1)
    return view.clamp(0, 1)


class Byol(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = _encoder()
        self.projector, self.predictor = _head(4 * WIDTHS[-1]), _head(128)
        self.target = copy.deepcopy(nn.Sequential(self.encoder, self.projector))
        self.target.requires_grad_(False)
        self.epochs_done = nn.Buffer(torch.zeros((), dtype=torch.int64))

    def loss(self, images: Tensor) -> Tensor:
        """Score how each of two views predicts the slow target's projection of the other."""
        views = (random_view(images.repeat(2, 1, 1, 1)) - MEAN) / STD
        views = views.contiguous(memory_format=torch.channels_last)
        with reduced_precision(images.device):
            predicted = self.predictor(self.projector(self.encoder(views)))
            wanted = self.target(views).roll(len(images), dims=0)
        return (2 - 2 * functional.cosine_similarity(predicted.float(), wanted.float())).mean()

    @torch.no_grad()
    def move_target(self, decay: float) -> None:
        online = [*self.encoder.parameters(), *self.projector.parameters()]
        for slow, fast in zip(self.target.parameters(), online, strict=True):
            slow.lerp_(fast, 1 - decay)


def train_byol(
    read: Callable[[IntArray], Pixels],
    count: int,
    size: int,
    epochs: int,
    seed: int,
    device: torch.device,
    checkpoint: Path,
    report: Callable[[int, int], None],
) -> ImageEmbedder:
    """Train on the RGB images of `size` that `read` gives, resuming from `checkpoint`."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        model = Byol().to(device)
        if state := load_checkpoint(checkpoint):
            model.load_state_dict(state)
        optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad])
        per_epoch = math.ceil(count / BATCH)
        for epoch in range(int(model.epochs_done), epochs):
            torch.default_generator.manual_seed(seed + epoch + 1)
            for index, rows in enumerate(np.array_split(torch.randperm(count).numpy(), per_epoch)):
                step = epoch * per_epoch + index
                remaining = (1 + math.cos(math.pi * step / (epochs * per_epoch))) / 2
                optimiser.param_groups[0]["lr"] = LEARNING_RATE * remaining
                optimiser.zero_grad()
                model.loss(as_tensor(read(rows), device)).backward()
                optimiser.step()
                model.move_target(1 - (1 - TARGET_DECAY) * remaining)
                report(step + 1, epochs * per_epoch)
            model.epochs_done.add_(1)
            save_tensors(model.state_dict(), checkpoint)
    return ImageEmbedder(model.encoder.eval(), [MEAN], [STD], size, device)
