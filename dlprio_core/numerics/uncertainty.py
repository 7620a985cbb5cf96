"""How unsure a model is, from its logits or its probabilities."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, by_blocks, log_softmax


def precise_log_probs(logits: FloatArray) -> FloatArray:
    """Return log-probabilities in double precision, where confident items still differ."""
    return by_blocks(lambda part: log_softmax(logits[part].astype(np.float64)), *logits.shape)


def gini_impurity(probs: FloatArray) -> FloatArray:
    """Return DeepGini's score (Feng et al. 2020): (items, classes) -> (items,)."""
    return 1.0 - np.square(probs).sum(axis=1)


def entropy(probs: FloatArray) -> FloatArray:
    """Return the Shannon entropy in bits: (items, classes) -> (items,)."""
    return 0.0 - (probs * np.log2(np.where(probs > 0, probs, 1))).sum(axis=1)
