"""Embeddings and outputs of any size, for measuring speed and memory. Never for quality."""

from pathlib import Path

import numpy as np

from benchmarks import CACHE
from dlprio_core.core.arrays import Arrays, IntArray, chunks, softmax
from dlprio_core.core.queue_kinds import queue_kind
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.session import Session

KINDS, LATENT, WRONG = 30, 24, 0.05


def drawn(count: int, width: int, classes: int, seed: int) -> tuple[Arrays, IntArray]:
    """Arrays and truth. Each class has KINDS clusters in LATENT dimensions, bent into `width`.

    The seed draws the items; the classes are the same for every seed.
    """
    world, generator = np.random.default_rng(0), np.random.default_rng([1, seed])
    centres = world.normal(0, 0.9, (classes, LATENT))
    kinds = centres[:, None] + world.normal(0, 0.7, (classes, KINDS, LATENT))
    bend = world.normal(0, LATENT**-0.5, (LATENT, width))
    truth = generator.integers(classes, size=count)
    embeddings = np.empty((count, width), np.float32)
    probs = np.empty((count, classes), np.float32)
    for rows in chunks(np.arange(count), 10_000):
        latent = kinds[truth[rows], generator.integers(KINDS, size=len(rows))]
        latent = latent + generator.normal(0, 0.7, latent.shape)
        embeddings[rows] = np.tanh(latent @ bend) + generator.normal(0, 0.1, (len(rows), width))
        seen = latent + generator.normal(0, 0.7, latent.shape)
        probs[rows] = softmax((seen @ centres.T - np.square(centres).sum(axis=1) / 2) / 1.3)
    slipped = generator.random(count) < WRONG
    labels = np.where(slipped, generator.integers(classes, size=count), truth)
    return {"embeddings": embeddings, "probs": probs, "labels": labels}, truth


def source(split: str, count: int, width: int, classes: int) -> tuple[Path, Path]:
    """An .npz, with labels only for train; and an .npy of its truth."""
    path = CACHE / "synthetic" / f"{split}-{count}-{width}-{classes}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        arrays, truth = drawn(count, width, classes, split == "pool")
        np.save(path.with_suffix(".npy"), truth)
        kept = {k: v for k, v in arrays.items() if k != "labels" or split == "train"}
        np.savez(path, allow_pickle=False, **kept)
    return path, path.with_suffix(".npy")


def sources(queue: str, count: int, width: int, classes: int) -> dict[str, tuple[Path, Path]]:
    """For faults, a train split of `count`. For failures, such a pool and 50,000 to learn from."""
    if queue == "faults":
        return {"train": source("train", count, width, classes)}
    sizes = {"train": 50_000, "pool": count}
    return {split: source(split, size, width, classes) for split, size in sizes.items()}


def folder(queue: str, count: int, width: int, classes: int) -> Path:
    return CACHE / "projects" / f"synthetic-{queue}-{count}-{width}-{classes}"


def queue(name: str, *shape: int) -> tuple[ReviewQueue, IntArray]:
    """Of a project that is kept, so that its signals are computed once; and the truth."""
    given, place = sources(name, *shape), folder(name, *shape)
    if not place.exists():
        Session.create(place, {split: {"source": str(given[split][0])} for split in given})
    made = Session(place).queue(queue_kind(name))
    return made, np.load(given[made.split][1])
