"""The scan's model pass over JPEG files, beside the best of several bare DataLoader loops.

python -m benchmarks.model_pass DATA [--cases NAME ...]
"""

import argparse
import shutil
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks import datasets, nets
from benchmarks.measuring import seconds
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore

CASES = {"colour": (6000, 32, 32), "resnet18": (128, 500, 224)}
"""By model: the files, their side, and the model's."""
WORKERS, BATCHES, REPEATS = (0, 1, 2), (8, 32, 128), 5


def bare(model: nn.Module, files: ImageFolder, workers: int, batch: int) -> None:
    """Bytes cross from the workers, and are scaled a batch at a time."""
    with torch.inference_mode():
        outputs = [
            model(images.contiguous(memory_format=torch.channels_last).float().div_(255))
            for images, _ in DataLoader(files, batch, num_workers=workers)
        ]
    torch.cat(outputs)


def scan(signals: SignalStore) -> None:
    shutil.rmtree(signals.dataset.cache / "signals" / "outputs", ignore_errors=True)
    signals.get(OUTPUTS, "train")


def race(images: np.ndarray, name: str, folder: Path) -> None:
    count, side, size = CASES[name]
    for row, pixels in enumerate(images[:count]):
        (path := folder / "files" / str(row % 10) / f"{row}.jpg").parent.mkdir(0o777, True, True)
        Image.fromarray(pixels).resize((side, side)).save(path, quality=90)
    model = getattr(nets, name)().eval()
    save_file(model.state_dict(), weights := folder / "weights.safetensors")
    changes = {"spec": f"{nets.__file__}:{name}", "weights": str(weights), "size": size}
    given = {"train": {"source": str(folder / "files")}, "model": changes}
    signals = Session.create(folder / "project", given).signals
    steps = [transforms.PILToTensor()]
    if side != size:
        steps.insert(0, transforms.Resize((size, size)))
    files = ImageFolder(folder / "files", transforms.Compose(steps))
    loop = partial(bare, model.to(memory_format=torch.channels_last), files)
    scan(signals)
    best = min(product(WORKERS, BATCHES), key=lambda way: seconds(partial(loop, *way)))
    turns = [
        (seconds(partial(scan, signals)), seconds(partial(loop, *best))) for _ in range(REPEATS)
    ]
    ratio = np.median([ours / theirs for ours, theirs in turns])
    print(f"{name}, {side} px: {ratio:.2f}x the loop with (workers, batch) = {best}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    images = datasets.cifar10(arguments.data).images
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as scratch:
            race(images, name, Path(scratch))


if __name__ == "__main__":
    main()
