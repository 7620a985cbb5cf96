"""What one space of vectors says of labelled items, each judged by the others alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import FloatArray, IntArray, by_blocks
from dlprio_core.numerics.kernel import LANDMARKS, KernelRidge
from dlprio_core.numerics.neighbours import closeness, nearest
from dlprio_core.numerics.probe import Projection
from dlprio_core.numerics.threads import every_core

KERNEL_WIDTH, NEIGHBOUR_WIDTH = 256, 128
NEIGHBOURS, FEWEST_ITEMS = 20, 30
FEWEST_LANDMARKS, PER_CLASS = 576, 8
RECALL = 0.85
"""Of a large split's nearest neighbours. The next nearest vote as well as those that are missed."""
FEWEST_IN_CLASS = 10
CROWD, REACHES = 1000, (0.003, 0.02, 0.1)


def _landmarks(labels: IntArray) -> int:
    """Count the kernel's landmarks, with whose square its cost grows.

    Classes also have a probe and votes. Where there are none, the kernel is the only guess.
    """
    classes = 1 + int(labels.max())
    return min(max(PER_CLASS * classes, FEWEST_LANDMARKS), LANDMARKS) if classes > 1 else LANDMARKS


@dataclass(frozen=True)
class Survey:
    """`labels` of -1 teach nothing. The first `count` items are judged; the rest only teach."""

    vectors: FloatArray
    labels: IntArray
    count: int
    neighbours: IntArray
    ridge: KernelRidge
    remoteness: FloatArray

    @classmethod
    @every_core()
    def of(
        cls, raw: FloatArray, labels: IntArray, count: int, width: int, seed: int, device: str
    ) -> "Survey":
        vectors = Projection.fit(raw, width).apply(raw)
        taught, near = np.flatnonzero(labels >= 0), vectors[:, :NEIGHBOUR_WIDTH]
        own = np.where(labels >= 0, np.cumsum(labels >= 0) - 1, -1)[:count]
        rows = nearest(
            near if len(taught) == len(near) else near[taught],
            near[:count],
            NEIGHBOURS,
            device,
            own,
            recall=RECALL,
        )[1]
        ridge = KernelRidge(vectors[:, :KERNEL_WIDTH], taught, seed, device, _landmarks(labels))
        far = beyond_own_class(standardised(remoteness(raw, count, seed)), labels[:count])
        return cls(vectors, labels, count, taught.astype(np.int32)[rows], ridge, far)


def remoteness(raw: FloatArray, count: int, seed: int) -> FloatArray:
    """Return each item's distance to the items at each of REACHES in a sample: (count, 3).

    A foreign cluster keeps its members company nearby, but cannot fill a tenth of the sample.
    """
    crowd = np.random.default_rng(seed).permutation(len(raw))[:CROWD]
    places = np.ceil(np.array(REACHES) * len(crowd)).astype(int)
    members, own = raw[crowd], np.zeros((len(raw), 1), bool)
    own[crowd] = True

    def far(part: slice) -> FloatArray:
        near = closeness(members, raw[part], int(places[-1]) + 1)
        near = np.where(own[part], near[:, 1:], near[:, :-1])  # none is its own neighbour
        distances = np.sqrt(np.maximum(0, 1 - near))
        return np.column_stack([distances[:, end // 2 : end].mean(axis=1) for end in places])

    return by_blocks(far, count, 16)


def beyond_own_class(far: FloatArray, labels: IntArray) -> FloatArray:
    """Take off what is usual in each remote class, which is distinct as a whole, not foreign."""
    by_class = pd.DataFrame(far).groupby(labels)
    is_enough = (by_class[0].transform("size").to_numpy() >= FEWEST_IN_CLASS) & (labels >= 0)
    usual = by_class.transform("median").to_numpy().clip(min=0)
    return np.where(is_enough[:, None], far - usual, far)


def standardised(values: FloatArray) -> FloatArray:
    """Express each column in robust standard deviations from its median, within bounds."""
    low, middle, high = np.quantile(values, [0.16, 0.5, 0.84], axis=0)
    spread = np.maximum((high - low) / 2, 0.2 * values.std(axis=0) + 1e-12)
    return ((values - middle) / spread).clip(-3, 8).astype(np.float32)
