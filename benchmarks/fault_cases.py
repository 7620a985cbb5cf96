"""Data sets with faults, each as a project whose model was trained on them."""

import ast
import csv
import json
import re
import sysconfig
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from benchmarks import CACHE, datasets, fault_nets, nets
from benchmarks.embeddings import embed
from benchmarks.planting import KINDS, plant
from benchmarks.projects import project
from benchmarks.subjects import cifar_crowd
from benchmarks.training import as_batch, fit
from dlprio_core.core.answers import Said
from dlprio_core.core.arrays import Arrays, FloatArray, IntArray, Pixels
from dlprio_core.core.settings import DEFAULT_EMBEDDER
from dlprio_core.data.modalities.audio import decode
from dlprio_core.models.training.finetune import save_tensors
from dlprio_core.session import Session

IMAGES = 12_000
STRONGER = ("hf:facebook/dinov2-small", 154)


@dataclass(frozen=True)
class Case:
    session: Session
    answers: IntArray
    """The truth."""


def _model(
    name: str, build: Callable[[], nn.Module], inputs: Tensor, wanted: Any, epochs: int, **more: Any
) -> dict[str, Any]:
    """The settings of a model trained on the faulty data."""
    path = CACHE / f"{name}.safetensors"
    if not path.exists():
        loss = fault_nets.landmark_loss if "loss" in more else nn.functional.cross_entropy
        save_tensors(fit(build, inputs.__getitem__, wanted, epochs, loss).state_dict(), path)
    file = (nets if hasattr(nets, build.__name__) else fault_nets).__file__
    return {"spec": f"{file}:{build.__name__}", "weights": str(path), **more}


def _grey_cifar(data: Path, count: int) -> Pixels:
    images = datasets.cifar10(data).images[:count]
    return np.array([Image.fromarray(image).convert("L").resize((28, 28)) for image in images])


def _images(data: Path, kind: str, seed: int, name: str) -> Case:
    """MNIST, with CIFAR-10 as foreign data; or Fashion-MNIST, with MNIST."""
    is_mnist, rows = name == "mnist", seed * IMAGES + np.arange(IMAGES)
    dataset = datasets.mnist(data) if is_mnist else datasets.fashion(data)
    planted = plant(dataset.labels[rows], kind, (4, 9) if is_mnist else (0, 6), seed)
    images, count = dataset.images[rows], len(planted.foreign)
    vectors = embed(dataset.images, rows, DEFAULT_EMBEDDER, 96)
    if count:
        foreign = _grey_cifar(data, count) if is_mnist else datasets.mnist(data).images[:count]
        images[planted.foreign] = foreign
        vectors[planted.foreign] = embed(foreign, np.arange(count), DEFAULT_EMBEDDER, 96)
    name, build = f"{name}-{kind}-{seed}", nets.lenet5 if is_mnist else nets.grey
    model = _model(name, build, as_batch(images), planted.labels, 8 if is_mnist else 4)
    train: Arrays = {"images": images, "labels": planted.labels, "embeddings": vectors}
    return Case(project(name, {"train": train}, model=model), planted.answers)


def _crowd(data: Path, seed: int, embedder: tuple[str, int]) -> Case:
    subject = cifar_crowd(data)
    rows, cifar = subject.train_rows, subject.dataset
    train: Arrays = {"images": cifar.images[rows], "labels": subject.train_labels}
    train["embeddings"] = embed(cifar.images, rows, *embedder)
    model = {"spec": subject.model, "weights": str(subject.weights())}
    session = project("cifar-10n", {"train": train}, model=model, seed=seed)
    return Case(session, cifar.labels[rows])


def _out_of_fold(data: Path, seed: int) -> Case:
    with np.load(data / "cifar10" / "resnet18-out-of-fold.npz") as arrays:
        session = project("out-of-fold", {"train": dict(arrays)}, seed=seed)
    return Case(session, np.load(data / "cifar10" / "resnet18-out-of-fold-truth.npy"))


def _docstrings() -> list[str]:
    """Sentences from the standard library."""
    sentences: set[str] = set()
    for file in Path(sysconfig.get_path("stdlib")).glob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Module):
                text = " ".join((ast.get_docstring(node) or "").split())
                sentences.update(re.split(r"(?<=\.) (?=[A-Z])", text))
    return sorted(text for text in sentences if 15 <= text.count(" ") <= 50)


def _news(data: Path, kind: str, seed: int) -> Case:
    with (data / "agnews" / "test.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    texts = [f"{title}\n{body}" for _, title, body in rows]
    planted = plant(np.array([int(row[0]) - 1 for row in rows]), kind, (2, 3), seed)
    sentences = np.random.default_rng(seed).permutation(_docstrings()).tolist()
    for row, sentence in zip(planted.foreign, sentences, strict=False):
        texts[row] = sentence
    name, classes = f"agnews-{kind}-{seed}", (data / "agnews" / "classes.txt").read_text().split()
    model = _model(name, fault_nets.Lstm, fault_nets.tokenize(texts), planted.labels, 5)
    table = CACHE / f"{name}.jsonl"
    if not table.exists():
        items = zip(texts, planted.labels, strict=True)
        table.write_text("\n".join(json.dumps({"text": t, "label": classes[y]}) for t, y in items))
    session = project("agnews", {}, train={"source": str(table)}, model=model, classes=classes)
    return Case(session, planted.answers)


def _digits(data: Path, kind: str, seed: int) -> Case:
    """A foreign clip is another clip, reversed."""
    import soundfile

    with tarfile.open(data / "spoken-digits" / "recordings.tar.xz") as archive:
        opened = ((Path(member.name).name, archive.extractfile(member)) for member in archive)
        named = {name: decode(file.read())[0] for name, file in opened if file}
    names = sorted(named)
    clips = [named[name] for name in names]
    planted = plant(np.array([int(name[0]) for name in names]), kind, (5, 9), seed)
    for row, other in zip(
        planted.foreign, np.random.default_rng(seed).permutation(names), strict=False
    ):
        clips[row] = named[other][::-1].copy()
    name = f"digits-{kind}-{seed}"
    for file, clip, label in zip(names, clips, planted.labels, strict=True):
        if not (path := CACHE / name / str(label) / file).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, clip, 8000, "PCM_16")
    second = torch.tensor(np.stack([np.pad(clip, (0, 8000))[:8000] for clip in clips]))
    model = _model(name, fault_nets.Listener, second, planted.labels, 12, seconds=1)
    session = project("digits", {}, train={"source": str(CACHE / name)}, model=model)
    order = [names.index(Path(item).name) for item in session.dataset.split("train").ids]
    return Case(session, planted.answers[order])


def extremes(images: Pixels) -> FloatArray:
    """The top, right, bottom and left of each shape, as fractions: (items, 8) of x, y, x, y, ...

    Each is the centre of the ink, weighted steeply towards that side.
    """
    grid = (np.stack(np.meshgrid(np.arange(28), np.arange(28)), axis=2).reshape(-1, 2) + 0.5) / 28
    ink = (images.reshape(len(images), -1) / 255) ** 2
    sides = [ink * np.exp(25 * grid @ way) for way in ((0, -1), (1, 0), (0, 1), (-1, 0))]
    return np.hstack([side @ grid / side.sum(axis=1, keepdims=True) for side in sides]).round(4)


def _landmarks(data: Path, kind: str, seed: int) -> Case:
    """On MNIST. Wrong landmarks are those of another digit; foreign images are Fashion-MNIST's."""
    rows, mnist = seed * IMAGES + np.arange(IMAGES), datasets.mnist(data)
    images, vectors = mnist.images[rows], embed(mnist.images, rows, DEFAULT_EMBEDDER, 96)
    targets = extremes(images)
    planted = plant(np.zeros(IMAGES, np.int64), "random-data", (0, 0), seed)
    answers, chosen = planted.answers, planted.foreign
    if kind == "random-label":
        targets[chosen], answers[chosen] = extremes(mnist.images[-len(chosen) :]), Said.WRONG
    else:
        fashion, first = datasets.fashion(data).images, np.arange(len(chosen))
        images[chosen], vectors[chosen] = (
            fashion[first],
            embed(fashion, first, DEFAULT_EMBEDDER, 96),
        )
    name, loss = f"landmarks-{kind}-{seed}", f"{fault_nets.__file__}:landmark_loss"
    wanted = targets.astype(np.float32)
    model = _model(name, fault_nets.pointer, as_batch(images), wanted, 8, loss=loss)
    train: Arrays = {"images": images, "targets": targets, "embeddings": vectors}
    return Case(project(name, {"train": train}, model=model), answers)


CASES: dict[str, Callable[..., Case]] = {
    **{f"{n}-{k}": partial(_images, kind=k, name=n) for n in ("mnist", "fashion") for k in KINDS},
    "cifar-10n": partial(_crowd, embedder=(DEFAULT_EMBEDDER, 96)),
    "cifar-10n-dinov2": partial(_crowd, embedder=STRONGER),
    "out-of-fold": _out_of_fold,
    **{f"agnews-{kind}": partial(_news, kind=kind) for kind in KINDS},
    **{f"digits-{kind}": partial(_digits, kind=kind) for kind in KINDS[::2]},
    **{f"landmarks-{kind}": partial(_landmarks, kind=kind) for kind in KINDS[::2]},
}
"""Each takes the data folder, and a `seed` that chooses the images and the faults."""
