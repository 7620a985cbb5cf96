"""Array types, and the small formulas that several layers share."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
Pixels = NDArray[np.uint8]
Arrays = dict[str, NDArray[Any]]
BLOCK_CELLS, NARROW = 2**18, 64


def row_blocks(count: int, width: int) -> Iterator[slice]:
    """Yield runs of rows, so small that their temporaries stay in the processor's cache."""
    size = max(1, BLOCK_CELLS // max(1, width))
    for start in range(0, count, size):
        yield slice(start, min(count, start + size))


def by_blocks(compute: Callable[[slice], NDArray[Any]], count: int, width: int) -> NDArray[Any]:
    """Compute all rows in the memory of a few. `width` is that of the widest temporary."""
    parts = row_blocks(count, width)
    first = compute(next(parts, slice(0, 0)))
    if len(first) == count:
        return first
    result = np.empty((count, *first.shape[1:]), first.dtype)
    result[: len(first)] = first
    for part in parts:
        result[part] = compute(part)
    return result


def _log_softmax(logits: FloatArray) -> FloatArray:
    # NumPy reduces a short last axis many times more slowly than a first one.
    turned = logits.ndim == 2 and logits.shape[1] < NARROW < len(logits)
    values, axis = (np.ascontiguousarray(logits.T), 0) if turned else (logits, -1)
    shifted = values - values.max(axis=axis, keepdims=True)
    shifted = shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
    return np.ascontiguousarray(shifted.T) if turned else shifted


def log_softmax(logits: FloatArray) -> FloatArray:
    """Turn (..., classes) logits into log-probabilities."""
    if logits.ndim != 2:
        return _log_softmax(logits)
    return by_blocks(lambda part: _log_softmax(logits[part]), *logits.shape)


def softmax(logits: FloatArray) -> FloatArray:
    """Turn (..., classes) logits into probabilities."""
    log_probs = log_softmax(logits)
    return np.exp(log_probs, out=log_probs)


def pick(values: NDArray[Any], columns: IntArray) -> NDArray[Any]:
    """Take one column of each row: (items, classes), (items,) -> (items,)."""
    return values[np.arange(len(values)), columns]


def best_other(scores: FloatArray, excluded: IntArray) -> IntArray:
    """Return each row's best class apart from the excluded one: (items, classes) -> (items,)."""

    def best(part: slice) -> IntArray:
        masked = np.array(scores[part])
        masked[np.arange(len(masked)), excluded[part]] = -np.inf
        return masked.argmax(axis=1)

    return by_blocks(best, *scores.shape)


def unit_rows(vectors: FloatArray) -> FloatArray:
    """Return rows scaled to length 1, as float32. A row of zeros stays zero."""

    def scaled(part: slice) -> FloatArray:
        rows = np.asarray(vectors[part], dtype=np.float32)
        return rows / np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-12)[:, None]

    return by_blocks(scaled, *vectors.shape)


def chunks(rows: IntArray, size: int) -> Iterator[IntArray]:
    for start in range(0, len(rows), size):
        yield rows[start : start + size]


def class_members(labels: IntArray) -> Iterator[IntArray]:
    """Return the rows of each class that has any."""
    rows = np.flatnonzero(labels >= 0)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    if len(rows):
        yield from np.split(rows, 1 + np.flatnonzero(np.diff(labels[rows])))


def stacked(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Stack arrays. A single one is not copied, and so stays on disk if it was."""
    return parts[0] if len(parts) == 1 else np.vstack(parts)


def places_of_rows(rows: IntArray, count: int) -> IntArray:
    """Return where each of `count` rows last stands in `rows`, or -1. Negative rows are skipped."""
    places = np.full(count, -1)
    places[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
    return places


def positions_by(keys: Iterable[Hashable]) -> list[IntArray]:
    """Return the positions of each distinct key, in the order in which the keys first occur."""
    groups: dict[Hashable, list[int]] = {}
    for position, key in enumerate(keys):
        groups.setdefault(key, []).append(position)
    return [np.array(rows) for rows in groups.values()]
