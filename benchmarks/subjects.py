"""The models under test: which items train each, and which form its pool."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import CACHE, datasets, nets
from benchmarks.embeddings import embed
from benchmarks.training import train
from dlprio_core.core.settings import DEFAULT_EMBEDDER
from dlprio_core.models.training.finetune import save_tensors

SKEW = {"bird": 0.15, "dog": 0.15, "ship": 0.30}


@dataclass(frozen=True)
class Subject:
    name: str
    dataset: datasets.Dataset
    train_rows: NDArray[np.int64]
    train_labels: NDArray[np.int64]
    pool_rows: NDArray[np.int64]
    net: str
    epochs: int
    augment: bool = False

    @property
    def model(self) -> str:
        return f"{nets.__file__}:{self.net}"

    @property
    def on_embeddings(self) -> bool:
        return self.net == "head"

    def inputs(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        images = self.dataset.images
        return embed(images, rows, DEFAULT_EMBEDDER, 96) if self.on_embeddings else images[rows]

    def weights(self) -> Path:
        """The trained weights; the first call trains them."""
        path = CACHE / f"{self.name}.safetensors"
        if not path.exists():
            images = self.inputs(self.train_rows)
            build = getattr(nets, self.net)
            net = train(build, images, self.train_labels, self.epochs, self.augment)
            save_tensors(net.state_dict(), path)
        return path


def _cifar(name: str, data: Path, rows: NDArray[np.int64], labels: NDArray[np.int64]) -> Subject:
    pool = np.arange(40_000, 60_000)
    return Subject(name, datasets.cifar10(data), rows, labels[rows], pool, "colour", 8, True)


def cifar_even(data: Path) -> Subject:
    return _cifar("cifar-even", data, np.arange(20_000), datasets.cifar10(data).labels)


def cifar_skewed(data: Path) -> Subject:
    cifar = datasets.cifar10(data)
    share = np.array([SKEW.get(name, 1.0) for name in cifar.classes])[cifar.labels[:20_000]]
    rows = np.flatnonzero(np.random.default_rng(0).random(20_000) < share)
    return _cifar("cifar-skewed", data, rows, cifar.labels)


def cifar_crowd(data: Path) -> Subject:
    return _cifar("cifar-crowd", data, np.arange(20_000), datasets.crowd_labels(data))


def cifar_strong(data: Path) -> Subject:
    """A head on the default embedder itself, whose second guess is then worth least."""
    return replace(cifar_even(data), name="cifar-strong", net="head", epochs=10, augment=False)


def _grey(name: str, dataset: datasets.Dataset, epochs: int) -> Subject:
    rows, pool = np.arange(60_000), np.arange(60_000, 70_000)
    return Subject(name, dataset, rows, dataset.labels[rows], pool, "grey", epochs)


SUBJECTS: dict[str, Callable[[Path], Subject]] = {
    "cifar-crowd": cifar_crowd,
    "cifar-even": cifar_even,
    "cifar-skewed": cifar_skewed,
    "cifar-strong": cifar_strong,
    "fashion": lambda data: _grey("fashion", datasets.fashion(data), 4),
    "mnist": lambda data: _grey("mnist", datasets.mnist(data), 2),
}
