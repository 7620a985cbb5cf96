"""The demo's data: part of Fashion-MNIST, with faults planted in its training split."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from dlprio_core.core.answers import UNUSABLE, Special
from dlprio_core.core.arrays import IntArray, Pixels

CLASSES = [
    "T-shirt",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
]
BOOTS, STRAYS, SCRAMBLED = 240, 60, 60
CONFLICTS, LEAKS = 8, 5
"""So many of the strays are copies of another item, and so many items are copies from the pool."""
PLANTED = (
    f"Among the 6,000 training items, we labelled {BOOTS} ankle boots as sneakers, gave {STRAYS} "
    f"others a random wrong label, scrambled {SCRAMBLED} images and copied {CONFLICTS + LEAKS}. "
    "The model was trained on all of that. The labels of the 4,000 pool items are held back."
)


@dataclass(frozen=True)
class Part:
    images: Pixels
    ids: list[str]
    labels: IntArray
    truth: IntArray
    """Held back from the project: only the presenter's button and simulations read it."""

    def answers(self) -> dict[str, str | Special]:
        """Return each item's true answer. A scrambled image has no class."""
        pairs = zip(self.ids, self.truth.tolist(), strict=True)
        return {item: CLASSES[index] if index >= 0 else UNUSABLE for item, index in pairs}


def _scramble(image: Pixels, generator: np.random.Generator) -> Pixels:
    """Shuffle the sixteen 7 x 7 squares."""
    squares = image.reshape(4, 7, 4, 7).swapaxes(1, 2).reshape(16, 7, 7)
    return generator.permutation(squares).reshape(4, 4, 7, 7).swapaxes(1, 2).reshape(28, 28)


@cache
def load(split: str) -> Part:
    with np.load(Path(__file__).with_name("fashion-mnist.npz")) as shipped:
        images, truth = shipped[f"{split}_images"], shipped[f"{split}_labels"].astype(np.int64)
    ids = [f"{split}-{row:04}" for row in range(len(truth))]
    if split == "pool":
        return Part(images, ids, np.full(len(truth), -1), truth)
    generator, labels = np.random.default_rng(0), truth.copy()
    # A stored demo is answered from this truth too, so the scrambled rows must never change.
    chosen = generator.choice(len(truth), 300 + SCRAMBLED, replace=False)
    strays, scrambled = chosen[:STRAYS], chosen[-SCRAMBLED:]
    labels[strays] = (truth[strays] + generator.integers(1, len(CLASSES), STRAYS)) % len(CLASSES)
    others = generator.permutation(np.setdiff1d(np.arange(len(truth)), np.r_[strays, scrambled]))
    is_boot = truth[others] == CLASSES.index("Ankle boot")
    labels[others[is_boot][:BOOTS]] = CLASSES.index("Sneaker")
    for row in scrambled:
        images[row] = _scramble(images[row], generator)
    sound, pool = others[labels[others] == truth[others]], load("pool")
    for turn, row in enumerate(strays[:CONFLICTS]):
        images[row] = images[sound[truth[sound] == truth[row]][turn]]
    for turn, row in enumerate(sound[-LEAKS:]):
        images[row] = pool.images[pool.truth == truth[row]][turn]
    truth[scrambled] = -1
    return Part(images, ids, labels, truth)
