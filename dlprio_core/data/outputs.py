"""Recognising what a model's outputs are, so that softmax is never applied twice."""

from typing import Literal

import numpy as np

from dlprio_core.core.arrays import FloatArray

OutputKind = Literal["logits", "probs", "one logit", "one prob"]
FLOOR = 1e-30


def output_kind(outputs: FloatArray) -> OutputKind:
    """Judge (items, width) outputs by their finite rows. Log-probabilities are logits."""
    finite = outputs[np.isfinite(outputs).all(axis=1)].astype(np.float32)
    in_unit_range = bool(len(finite) and finite.min() >= 0 and finite.max() <= 1.001)
    if outputs.shape[1] == 1:
        return "one prob" if in_unit_range else "one logit"
    return "probs" if in_unit_range and np.allclose(finite.sum(axis=1), 1, atol=0.05) else "logits"


def as_logits(outputs: FloatArray, kind: OutputKind) -> FloatArray:
    """Convert (items, width) outputs to float32 (items, classes). One output means two classes."""
    values = np.asarray(outputs, dtype=np.float32)
    if kind == "one logit":
        return np.hstack([np.zeros_like(values), values])
    if kind == "one prob":
        values = np.hstack([1 - values, values])
    if kind != "logits":
        return np.log(np.maximum(np.where(np.isinf(values), np.nan, values), FLOOR))
    # The logarithm of a probability of zero is an ordinary value among log-probabilities.
    with np.errstate(over="ignore"):
        normalised = np.abs(np.exp(values).sum(axis=1, keepdims=True) - 1) < 0.05
    return np.where(np.isneginf(values) & normalised, np.float32(np.log(FLOOR)), values)


def is_normalised(logits: FloatArray, tolerance: float) -> bool:
    """Return whether they are log-probabilities."""
    with np.errstate(over="ignore"):
        return bool((np.abs(np.exp(logits).sum(axis=1) - 1) < tolerance).mean() > 0.9)
