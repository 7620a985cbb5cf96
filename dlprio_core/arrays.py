"""Array types, and the small formulas that several layers share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
Pixels = NDArray[np.uint8]
Arrays = dict[str, NDArray[Any]]


def log_softmax(logits: FloatArray) -> FloatArray:
    """(..., classes) -> (..., classes)."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def softmax(logits: FloatArray) -> FloatArray:
    """(..., classes) -> (..., classes)."""
    return np.exp(log_softmax(logits))


def pick(values: NDArray[Any], columns: IntArray) -> NDArray[Any]:
    """One column per row: (items, classes), (items,) -> (items,)."""
    return values[np.arange(len(values)), columns]


def best_other(scores: FloatArray, excluded: IntArray) -> IntArray:
    """Each row's best class apart from the excluded one: (items, classes) -> (items,)."""
    masked = np.array(scores)
    masked[np.arange(len(masked)), excluded] = -np.inf
    return masked.argmax(axis=1)


def unit_rows(vectors: FloatArray) -> FloatArray:
    """Rows scaled to length 1, as float32. A row of zeros stays zero."""
    vectors = np.asarray(vectors, dtype=np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def chunks(rows: IntArray, size: int) -> Iterator[IntArray]:
    for start in range(0, len(rows), size):
        yield rows[start : start + size]


def class_members(labels: IntArray) -> Iterator[IntArray]:
    """The rows of each class that has any."""
    for label in np.unique(labels[labels >= 0]):
        yield np.flatnonzero(labels == label)
