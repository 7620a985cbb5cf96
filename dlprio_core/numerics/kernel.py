"""Kernel ridge regression whose leave-one-out predictions cost no more than one fit."""

from functools import partial

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.numerics.means import refined_centres
from dlprio_core.numerics.processors import Array, Processor, on_device

LANDMARKS, PER_LANDMARK, ROUNDS = 1500, 10, 2
MOST_TEACHERS, TRIAL_ITEMS, TRIAL_COLUMNS = 40_000, 1000, 256
RIDGES = (0.003, 0.03, 0.3, 3.0)
PANEL = 192


def squared_distances(a: FloatArray, b: FloatArray) -> FloatArray:
    return np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T


def _inverse_root(matrix: FloatArray, ridge: float) -> FloatArray:
    """Return the lower triangle R for which R' R is the inverse of the matrix plus a ridge."""
    from scipy.linalg import lapack

    for lift in (0, 1e-6, 1e-4, 1e-2):  # rounding can take a little more than the ridge adds
        lifted = np.array(matrix, np.float32, order="F")
        lifted[np.diag_indices_from(lifted)] += ridge + lift * matrix.diagonal().max()
        root, failed = lapack.spotrf(lifted, lower=True, overwrite_a=True)
        if not failed:
            break
    return lapack.strtri(root, lower=True, overwrite_c=True)[0]


def _turn(rows: Array, root: Array, result: Array) -> Array:
    """Set the result to rows @ root.T, in panels that skip most of the triangle's zeros."""
    for start in range(0, len(root), PANEL):
        end = start + PANEL
        result[:, start:end] = rows[:, :end] @ root[start:end, :end].T
    return result


def _kernel(processor: Processor, vectors: FloatArray, landmarks: Array) -> Array:
    there = processor.put(vectors)
    exponents = (1.4 * there) @ landmarks.T
    exponents -= 0.7 * (there * there).sum(1)[:, None]
    exponents -= 0.7 * (landmarks * landmarks).sum(1)
    return processor.library.exp(exponents, out=exponents)


class KernelRidge:
    """A Gaussian kernel through landmarks (Williams and Seeger 2001).

    Centres of clusters serve as well as about twice as many items (Zhang et al. 2008).
    `vectors` have a total variance of about 1. `taught` is those of `teachers` that it fits.
    """

    def __init__(
        self,
        vectors: FloatArray,
        teachers: IntArray,
        seed: int,
        device: str = "cpu",
        landmarks: int = LANDMARKS,
    ) -> None:
        shuffled = np.random.default_rng(seed).permutation(teachers)
        self.vectors, self.taught = vectors, np.sort(shuffled[:MOST_TEACHERS])
        sample, self._device = vectors[shuffled[: PER_LANDMARK * landmarks]], device
        rounds = ROUNDS if len(sample) > landmarks else 0
        self._landmarks = refined_centres(sample, sample[:landmarks], rounds)
        self._kept: dict[Processor, tuple[FloatArray, Array, FloatArray]] = {}

    def _features(self, processor: Processor) -> tuple[FloatArray, Array, FloatArray]:
        """Return the axes that whiten the kernel, the taught items on them, and their products."""
        landmarks, count = processor.put(self._landmarks), len(self.taught)
        axes = _inverse_root(processor.fetch(_kernel(processor, self._landmarks, landmarks)), 1e-3)
        root, features = processor.put(axes), processor.zeros(count, len(axes))

        def products(part: slice) -> Array:
            near = _kernel(processor, self.vectors[self.taught[part]], landmarks)
            turned = _turn(near, root, features[part])
            return turned.T @ turned

        return axes, features, processor.fetch(sum(processor.each_block(products, count, 512)))

    def _left_out(self, centred: FloatArray, processor: Processor) -> FloatArray:
        if processor not in self._kept:
            self._kept = {processor: self._features(processor)}
        (axes, features, products), targets = self._kept[processor], processor.put(centred)
        each_block, (count, width) = partial(processor.each_block, width=512), centred.shape
        along: Array = sum(each_block(lambda part: features[part].T @ targets[part], count))

        def alone(known: Array, given: Array, root: Array, slopes: Array, part: slice) -> Array:
            turned = _turn(known[part], root, processor.zeros(*known[part].shape))
            leverage = processor.library.einsum("ij,ij->i", turned, turned).clip(0, 0.999)[:, None]
            return (known[part] @ slopes - leverage * given[part]) / (1 - leverage)

        rows = slice(None, None, 1 + count // TRIAL_ITEMS)
        columns = processor.put(np.arange(0, width, 1 + width // TRIAL_COLUMNS))
        tried, wanted = features[rows], targets[rows][:, columns]

        def trial(ridge: float) -> tuple[float, Array]:
            root = processor.put(_inverse_root(products, ridge))
            predict = partial(alone, tried, wanted, root, root.T @ (root @ along[:, columns]))
            errors = each_block(lambda p: ((predict(p) - wanted[p]) ** 2).sum(), len(tried))
            return float(sum(errors)), root

        root = min(map(trial, RIDGES), key=lambda fit: fit[0])[1]
        slopes = root.T @ (root @ along)
        result = np.empty((len(self.vectors), width), np.float32)
        untaught = np.delete(np.arange(len(result)), self.taught)
        landmarks, by_landmark = processor.put(self._landmarks), processor.put(axes).T @ slopes

        def fill_taught(part: slice) -> None:
            predicted = alone(features, targets, root, slopes, part)
            result[self.taught[part]] = processor.fetch(predicted)

        def fill_untaught(part: slice) -> None:
            near = _kernel(processor, self.vectors[untaught[part]], landmarks)
            result[untaught[part]] = processor.fetch(near @ by_landmark)

        list(each_block(fill_taught, count))
        list(each_block(fill_untaught, len(untaught)))
        return result

    def left_out(self, targets: FloatArray) -> FloatArray:
        """Predict each item from the others alone: (taught, width) -> (items, width).

        The ridge is the one whose predictions come closest to the targets, on a sample.
        """
        mean, varied = targets.mean(axis=0), np.flatnonzero(np.ptp(targets, axis=0))
        centred = (targets[:, varied] - mean[varied]).astype(np.float32, copy=False)
        result = np.tile(mean.astype(np.float32), (len(self.vectors), 1))
        result[:, varied] += on_device(self._device, partial(self._left_out, centred))
        return result
