"""The models that the guard is measured on, each with its train split, pool and new data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from benchmarks import CACHE, datasets, guard_nets, nets
from benchmarks.subjects import SUBJECTS
from benchmarks.training import as_batch, fit
from dlprio_core.core.arrays import FloatArray, IntArray, Pixels, chunks
from dlprio_core.core.files import key_of
from dlprio_core.core.progress import silent
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.demo import data as demo_data
from dlprio_core.demo import net as demo_net
from dlprio_core.demo import training as demo_training
from dlprio_core.models.embedders import load_embedder
from dlprio_core.models.training.finetune import save_tensors

POOL, NEW, FOREIGN = 2000, 8000, 2000
TRAINED_PER_CLASS = 100


@dataclass(frozen=True)
class Items:
    inputs: NDArray[Any]
    """Images, texts, or vectors for a model that the project knows only by its outputs."""
    labels: IntArray

    def __getitem__(self, rows: Any) -> "Items":
        return Items(self.inputs[rows], self.labels[rows])


@dataclass(frozen=True)
class Case:
    name: str
    build: Callable[[], nn.Module]
    weights: Path
    train: Items
    pool: Items
    new: Items
    """Neither the model nor its project has met these."""
    foreign: NDArray[Any]

    def model(self) -> nn.Module:
        net = self.build()
        net.load_state_dict(load_file(self.weights))
        return net.eval()


def as_tensor(inputs: NDArray[Any]) -> torch.Tensor:
    if inputs.dtype.kind != "U":
        return as_batch(inputs)
    return pad_sequence([torch.tensor(guard_nets.tokenize(text) or [0]) for text in inputs], True)


def trained(name: str, build: Callable[[], nn.Module], items: Items, epochs: int) -> Path:
    """Return the file of the trained weights. The first call trains them."""
    path = CACHE / f"guard-{name}.safetensors"
    if not path.exists():
        inputs = as_tensor(items.inputs)
        net = fit(build, lambda rows: inputs[rows], items.labels, epochs)
        save_tensors(net.state_dict(), path)
    return path


def _images(data: Path, name: str) -> tuple[Items, Pixels]:
    """Return a data set, and images of its shape that are foreign to it."""
    own = {"fashion": datasets.fashion, "mnist": datasets.mnist, "cifar": datasets.cifar10}[name]
    other = datasets.fashion if name == "mnist" else datasets.mnist
    foreign = other(data).images[-FOREIGN:]
    if name == "cifar":
        foreign = np.pad(foreign, ((0, 0), (2, 2), (2, 2)))[..., None].repeat(3, axis=3)
    return Items(own(data).images, own(data).labels), foreign


def _tested(items: Items) -> tuple[Items, Items]:
    """Split the test set at random into the pool and the new data."""
    tests = items[-POOL - NEW :][np.random.default_rng(0).permutation(POOL + NEW)]
    return tests[:POOL], tests[POOL:]


def _well_trained(name: str, subject_name: str, data: Path) -> Case:
    """The project holds only 1,000 of the items that trained the model."""
    (items, foreign), subject = _images(data, name), SUBJECTS[subject_name](data)
    build = getattr(nets, subject.net)
    return Case(name, build, subject.weights(), items[:1000], *_tested(items), foreign)


def _memorised(name: str, data: Path) -> Case:
    """The model has learnt its 1,000 training items by heart."""
    (items, foreign), title = _images(data, name), f"{name}-1000"
    build = nets.colour if name == "cifar" else nets.grey
    weights = trained(title, build, items[:1000], 30)
    return Case(title, build, weights, items[:1000], *_tested(items), foreign)


def _demo(data: Path) -> Case:
    train, pool = demo_data.load("train"), demo_data.load("pool")
    weights = CACHE / "guard-demo.safetensors"
    if not weights.exists():
        demo_training.train(demo_net.build, train, weights, ("model", 5, 3e-3), "cpu", silent)
    items, foreign = _images(data, "fashion")
    shipped = {image.tobytes() for part in (train, pool) for image in part.images}
    new = items[np.array([image.tobytes() not in shipped for image in items.inputs])][-NEW:]
    splits = Items(train.images, train.labels), Items(pool.images, pool.truth)
    return Case("demo", demo_net.build, weights, *splits, new, foreign)


@cache
def _banking(data: Path) -> tuple[Items, Items, Items, NDArray[np.str_]]:
    """Return the largest classes' train, pool and new items; and news titles, as foreign texts."""
    table = pd.concat(pd.read_csv(data / "banking77" / f"{n}.csv") for n in ("train", "test"))
    table = table.drop_duplicates("text").sample(frac=1, random_state=0)
    largest = table["category"].value_counts().index[: guard_nets.CLASSES]
    table = table[table["category"].isin(largest)]
    items = Items(table["text"].to_numpy(str), largest.get_indexer(table["category"]))
    taught = table.groupby("category").cumcount().to_numpy() < TRAINED_PER_CLASS
    rest = items[~taught][np.random.default_rng(0).permutation((~taught).sum())]
    news = pd.read_csv(data / "agnews" / "test.csv", header=None)[1].to_numpy(str)[:1000]
    return items[taught], rest[:1000], rest[1000:], news


def _banking_words(data: Path) -> Case:
    train, *others = _banking(data)
    weights = trained("banking-words", guard_nets.words, train, 30)
    return Case("banking-words", guard_nets.words, weights, train, *others)  # type: ignore[arg-type]


def _embedded(texts: NDArray[np.str_]) -> FloatArray:
    path = CACHE / "embeddings" / f"{key_of(texts.tolist(), Texts.default_embedder)}.npy"
    if not path.exists():
        embedder = load_embedder(Texts.default_embedder, 0, torch.device("cpu"), "text")
        source, parts = Texts.of(texts.tolist()), chunks(np.arange(len(texts)), 512)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, np.concatenate([embedder.embed(source, rows) for rows in parts]))
    return np.load(path).astype(np.float32)


def _banking_outputs(data: Path) -> Case:
    *splits, news = _banking(data)
    train, pool, new = (Items(_embedded(part.inputs), part.labels) for part in splits)
    weights = trained("banking-outputs", guard_nets.head, train, 100)
    return Case("banking-outputs", guard_nets.head, weights, train, pool, new, _embedded(news))


CASES: dict[str, Callable[[Path], Case]] = {
    "fashion-1000": partial(_memorised, "fashion"),
    "mnist-1000": partial(_memorised, "mnist"),
    "cifar-1000": partial(_memorised, "cifar"),
    "banking-words": _banking_words,
    "banking-outputs": _banking_outputs,
    "demo": _demo,
    "fashion": partial(_well_trained, "fashion", "fashion"),
    "mnist": partial(_well_trained, "mnist", "mnist"),
    "cifar": partial(_well_trained, "cifar", "cifar-even"),
}
