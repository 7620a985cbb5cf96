"""A weighted product of guesses: a weight per guess and a bias per class."""

from dataclasses import dataclass

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, log_softmax, pick, row_blocks
from dlprio_core.numerics.threads import one_thread

CANDIDATES = 10
BIAS_SPREAD = 0.3
NO_IDEA = 0.002
"""The chance that an answer has nothing to do with the guesses. It bounds what one can teach."""


@dataclass(frozen=True)
class Table:
    """Each item's few plausible classes (items, slots), and the guesses (items, slots, guesses).

    Slot 0 is the claim under review. Keeping only these holds the cost down at 1,000 classes.
    """

    candidates: IntArray
    values: FloatArray

    @classmethod
    def of(cls, guesses: list[FloatArray], claims: IntArray) -> "Table":
        """Make a table of guesses, each of which is (items, classes) of log-probabilities."""
        count, classes = guesses[0].shape
        slots = min(CANDIDATES, classes)
        candidates = np.empty((count, slots), np.int32)
        values = np.empty((count, slots, len(guesses)), np.float32)
        for part in row_blocks(count, classes):
            said = [guess[part] for guess in guesses]
            support = sum(map(np.exp, said[1:]), np.exp(said[0])) + 1e-6 * said[0]
            support[np.arange(len(support)), claims[part]] = np.inf
            best = np.argpartition(-support, slots - 1, axis=1)[:, :slots]
            order = np.argsort(-np.take_along_axis(support, best, axis=1), axis=1, kind="stable")
            candidates[part] = chosen = np.take_along_axis(best, order, axis=1)
            values[part] = np.stack([np.take_along_axis(one, chosen, 1) for one in said], axis=2)
        return cls(candidates, values)

    def rows(self, rows: IntArray | slice) -> "Table":
        return Table(self.candidates[rows], self.values[rows])

    def slots(self, classes: IntArray) -> IntArray:
        """Return the slot of each item's class. The last stands for any that is no candidate."""
        found = self.candidates == classes[:, None]
        return np.where(found.any(axis=1), found.argmax(axis=1), found.shape[1] - 1)

    def log_probs(self, weights: FloatArray, bias: FloatArray) -> FloatArray:
        """Blend the guesses into log-probabilities, (items, slots)."""
        flat = self.values.reshape(-1, len(weights)) @ weights.astype(np.float32)
        return log_softmax(flat.reshape(self.candidates.shape) + bias[self.candidates])


@one_thread()
def fit(
    table: Table,
    slots: IntArray,
    counts: FloatArray,
    weights: FloatArray,
    precision: FloatArray,
    bias: FloatArray,
    lowest: FloatArray | None = None,
    spread: float = BIAS_SPREAD,
    slips: FloatArray | None = None,
) -> tuple[FloatArray, FloatArray]:
    """Find the most probable weights and bias, given each item's true slot and how much it counts.

    `weights` with its `precision` matrix, and `bias` with its `spread`, are the prior. `slips`
    is the chance of each item's answer having been given for no reason.
    """
    from scipy.optimize import minimize

    size, flat = len(weights), table.values.reshape(-1, len(weights))
    truth = slots[:, None] == np.arange(table.candidates.shape[1])
    # Optimise in units of each parameter's own uncertainty, where L-BFGS needs few steps.
    scale = np.diag(precision + information(table, counts, weights, bias)) ** -0.5
    bias_scale = (spread**-2 + counts.sum() / (4 * len(bias))) ** -0.5

    def loss(steps: FloatArray) -> tuple[float, FloatArray]:
        moved, shifted = steps[:size] * scale, steps[size:] * bias_scale
        probs = np.exp(table.log_probs(weights + moved, bias + shifted))
        hit = pick(probs, slots)
        likelihood = hit + (NO_IDEA / truth.shape[1] if slips is None else slips)
        errors = (probs - truth) * (counts * hit / likelihood)[:, None]
        penalty = (moved @ precision @ moved + shifted @ shifted / spread**2) / 2
        by_weight = errors.ravel().astype(np.float32) @ flat + precision @ moved
        by_class = np.bincount(table.candidates.ravel(), errors.ravel(), len(bias))
        gradient = np.r_[by_weight * scale, (by_class + shifted / spread**2) * bias_scale]
        return float(penalty - counts @ np.log(likelihood)), gradient

    floors = [None] * size if lowest is None else (lowest - weights) / scale
    bounds = [(floor, None) for floor in (*floors, *[None] * len(bias))]
    options = {"maxiter": 100, "gtol": 1e-2}
    steps = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options).x
    return weights + steps[:size] * scale, bias + steps[size:] * bias_scale


def information(
    table: Table, counts: FloatArray, weights: FloatArray, bias: FloatArray
) -> FloatArray:
    """Return what knowing these items' classes tells about the weights: (guesses, guesses)."""
    probs = np.exp(table.log_probs(weights, bias))[:, :, None]
    centred = table.values - (probs * table.values).sum(axis=1, keepdims=True)
    spread = (centred * np.sqrt(probs * counts[:, None, None])).reshape(-1, len(weights))
    return spread.T @ spread


@dataclass(frozen=True)
class Trust:
    """How far to believe each guesser: a weight, the weights' precision, and a bias per class."""

    weights: FloatArray
    precision: FloatArray
    bias: FloatArray
