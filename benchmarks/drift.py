"""How often new items are said to differ: when they do not, and when a fifth of them do.

python -m benchmarks.drift DATA [--runs N]

Each run is a project with 2,000 training items and a pool of 1,000, to which a second scan adds
500. It is given the default embedder's vectors, which are computed once.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageFilter

from benchmarks import datasets
from benchmarks.embeddings import embed
from benchmarks.labelling_cases import CASES
from dlprio_core.core.arrays import FloatArray, Pixels
from dlprio_core.core.settings import DEFAULT_EMBEDDER
from dlprio_core.review.changes import arrivals
from dlprio_core.session import Session
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.opening import refresh
from dlprio_core.signals.space import SPACE

TRAIN, POOL, NEW, CHANGED = 2000, 1000, 500, 100
USUAL, ODD, SIZE = 10_000, 1000, 96
CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "turned by 90": lambda image: image.rotate(90),
    "turned by 20": lambda image: image.rotate(20, Image.Resampling.BILINEAR),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(1)),
}
Subject = tuple[FloatArray, dict[str, FloatArray]]
"""The usual items' vectors, and those of each odd kind."""


def _vectors(images: Pixels) -> FloatArray:
    return embed(images, np.arange(len(images)), DEFAULT_EMBEDDER, SIZE)


def _images(usual: FloatArray, spare: Pixels, foreign: Pixels) -> Subject:
    odd = {
        name: _vectors(np.stack([np.asarray(change(Image.fromarray(each))) for each in spare]))
        for name, change in CHANGES.items()
    }
    return usual, odd | {"foreign": _vectors(foreign)}


def subjects(data: Path) -> dict[str, Subject]:
    own = {
        name: CASES[name](data).session.signals.get(EMBEDDINGS, "pool")
        for name in ("cifar10", "banking77", "agnews")
    }
    cifar, fashion = datasets.cifar10(data).images, datasets.fashion(data).images
    digits = datasets.mnist(data).images[:ODD]
    return {
        "CIFAR-10": _images(own["cifar10"], cifar[-ODD:], fashion[:ODD]),
        "Fashion-MNIST": _images(_vectors(fashion[:USUAL]), fashion[-ODD:], digits),
        "banking77": (own["banking77"], {"foreign": own["agnews"]}),
        "AG News": (own["agnews"], {"foreign": own["banking77"]}),
    }


def run(usual: FloatArray, odd: FloatArray | None, seed: int) -> tuple[bool, float]:
    """Return whether the new items were said to differ, and how many of those offered are odd."""
    generator = np.random.default_rng(seed)
    vectors = np.array(usual[generator.permutation(len(usual))[: TRAIN + POOL + NEW]])
    if odd is not None:
        vectors[-CHANGED:] = odd[generator.permutation(len(odd))[:CHANGED]]
    with tempfile.TemporaryDirectory() as scratch:
        train, pool = Path(scratch, "train.npz"), Path(scratch, "pool.npz")
        np.savez(train, embeddings=vectors[:TRAIN], labels=np.arange(TRAIN) % 2)
        np.savez(pool, embeddings=vectors[TRAIN:-NEW])
        sources = {"train": {"source": str(train)}, "pool": {"source": str(pool)}}
        session = Session.create(Path(scratch, "p"), sources)
        arrivals.note_scan(session.dataset, session.store)
        np.savez(pool, embeddings=vectors[TRAIN:])
        refresh(session.signals)  # these are the parts of a scan that drift depends on
        for split in sources:
            session.signals.get(SPACE, split)
        arrivals.note_scan(session.dataset, session.store)
        found = session.drift()
    assert found is not None and found.new == NEW
    return found.differs, float(
        np.mean(found.rows >= POOL + NEW - CHANGED)
    ) if found.differs else np.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=20, help="and five times as many unchanged")
    arguments = parser.parse_args()
    for title, (usual, kinds) in subjects(arguments.data).items():
        for kind, odd in ({"unchanged": None} | kinds).items():
            count = arguments.runs * (5 if odd is None else 1)
            alarms, right = pd.DataFrame(run(usual, odd, seed) for seed in range(count)).mean()
            offered = "" if odd is None else f"; {right:.0%} of the items offered are odd"
            print(f"{title}, {kind}: an alarm in {alarms:.0%} of {count} runs{offered}", flush=True)


if __name__ == "__main__":
    main()
