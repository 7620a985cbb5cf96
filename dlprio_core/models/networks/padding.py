"""Finding which texts can share a batch without changing each other's outputs."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, positions_by
from dlprio_core.data.outputs import as_logits, output_kind
from dlprio_core.models.networks.tokens import Tokens

Sharing = Literal["any", "equal lengths", "none"]
Run = Callable[[list[str]], FloatArray | None]
"""Gives the outputs of texts that go through the model at once, or None if it fails on them."""
TOLERANCE, ON_A_GPU = 1e-4, 2e-3
"""Of the outputs' range. Rounding alone depends on the size of a batch."""


def sharing_batches(
    texts: Sequence[str], sharing: Sharing, tokens: Tokens | None
) -> list[IntArray]:
    """Return the positions of the texts that may go through the model together."""
    if sharing == "any":
        return [np.arange(len(texts))]
    if sharing == "equal lengths" and tokens:
        return positions_by(map(tokens.shapes, texts))
    return [np.array([position]) for position in range(len(texts))]


def _apart(first: FloatArray, second: FloatArray | None) -> float:
    if second is None or first.shape != second.shape:
        return np.inf
    both = np.vstack([first, second])
    # As logits, since probabilities near 0 and 1 hardly move.
    one, other = np.split(np.nan_to_num(as_logits(both, output_kind(both)), posinf=0, neginf=0), 2)
    return float(np.abs(one - other).max() / max(np.abs(one).max(), 1e-12))


def find_sharing(run: Run, texts: list[str], tolerance: float) -> Sharing | None:
    """Compare texts alone and in a batch. Return None if they differ, but some cannot run alone."""
    alone = {place: own for place, text in enumerate(texts) if (own := run([text])) is not None}
    if len({own.shape for own in alone.values()}) != 1:
        return "any"  # whoever runs the model next will say what is wrong with it
    places, outputs = list(alone), np.vstack(list(alone.values()))
    together = run(texts)
    apart = _apart(outputs, None if together is None else together[places])
    if apart <= tolerance:
        return "any"
    # A model that is random even in evaluation differs from itself as much.
    noise = max(_apart(own, run([texts[place]])) for place, own in alone.items())
    if apart <= 3 * noise:
        return "any"
    if together is not None and len(alone) < len(texts):
        return None
    twice = run([texts[places[0]]] * 2)
    agrees = _apart(outputs[[0, 0]], twice) <= max(tolerance, 3 * noise)
    return "equal lengths" if agrees else "none"
