"""Evidence whose weight is learnt from verdicts.

A fit needs only the reviewed items' clues, and scoring needs only their weighted sum. So they are
never laid side by side for all items, which at a million would take longer than all the rest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import FloatArray, IntArray, by_blocks, log_softmax


@dataclass(frozen=True)
class Clue:
    """Values, and the prior of their weight. A last axis more holds several clues.

    They are (items,) and bear on one `slot`; or, if that is None, (items, slots).
    """

    values: NDArray[Any]
    mean: float | FloatArray = 0.0
    spread: float = 0.3
    slot: int | None = 0

    def of(self, rows: IntArray | slice) -> FloatArray:
        """Return the values of some rows, with a last axis of clues."""
        values = self.values[rows]
        is_one_clue = values.ndim == (2 if self.slot is None else 1)
        return values[..., None] if is_one_clue else values

    @property
    def count(self) -> int:
        return int(self.of(slice(0)).shape[-1])


def prior_of(clues: Sequence[Clue]) -> tuple[FloatArray, FloatArray]:
    """Return the mean and the spread of each weight."""
    means = np.concatenate([np.broadcast_to(clue.mean, clue.count) for clue in clues])
    return means.astype(float), np.repeat([clue.spread for clue in clues], [c.count for c in clues])


def laid_out(clues: Sequence[Clue], rows: IntArray, slots: int) -> FloatArray:
    """Lay the clues of some rows side by side, as a Table holds them: (rows, slots, weights)."""
    blocks = [np.zeros((len(rows), slots, clue.count), np.float32) for clue in clues]
    for block, clue in zip(blocks, clues, strict=True):
        block[:, slice(None) if clue.slot is None else clue.slot] = clue.of(rows)
    return np.concatenate(blocks, axis=2)


def weighed(
    clues: Sequence[Clue], weights: FloatArray, bias: Callable[[slice], FloatArray]
) -> FloatArray:
    """Blend clues into log-probabilities, (items, slots). `bias` gives rows' logits before any."""
    each = np.split(weights.astype(np.float32), np.cumsum([clue.count for clue in clues])[:-1])

    def scored(part: slice) -> FloatArray:
        logits = bias(part).astype(np.float32)
        single: dict[int, FloatArray] = {}
        for clue, own in zip(clues, each, strict=True):
            values = clue.of(part)
            flat = values.reshape(-1, len(own))
            added = flat[:, 0] * own[0] if len(own) == 1 else flat @ own
            if clue.slot is None:
                logits += added.reshape(logits.shape)
            else:
                single[clue.slot] = single.get(clue.slot, 0) + added
        for slot, added in single.items():
            logits[:, slot] += added
        return log_softmax(logits)

    return by_blocks(scored, len(clues[0].values), 32)


def against_claim(log_probs: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return the chance that each item is not in slot 0, and the likeliest other slot.

    In double precision, where items that are sure either way still differ from one another.
    """

    def chance(part: slice) -> FloatArray:
        probs = np.exp(log_probs[part].T, dtype=float, order="C")
        others = probs[1:].sum(axis=0)
        return others / (others + probs[0])

    slots = by_blocks(lambda part: log_probs[part, 1:].argmax(axis=1), *log_probs.shape)
    return by_blocks(chance, *log_probs.shape), 1 + slots
