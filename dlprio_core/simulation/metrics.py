"""Measures. Those of an order take, for its items in turn, whether each was a find."""

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray


def trc(finds: BoolArray) -> FloatArray:
    """Test relative coverage (Li et al. 2021) at each budget: found / min(budget, all finds)."""
    budgets = np.arange(1, len(finds) + 1)
    return np.cumsum(finds) / np.minimum(budgets, max(1, finds.sum()))


def atrc(finds: BoolArray) -> float:
    """Return the mean TRC over budgets up to the number of finds."""
    return float(trc(finds)[: finds.sum()].mean()) if finds.any() else float("nan")


def apfd(finds: BoolArray) -> float:
    """Average percentage of faults detected (Rothermel et al. 2001)."""
    if not finds.any():
        return float("nan")
    return float(1 - (np.flatnonzero(finds) + 1).mean() / len(finds) + 1 / (2 * len(finds)))


def rauc(finds: BoolArray) -> float:
    """Return the area under the curve of finds against reviews, over that of the best order."""
    best = np.minimum(np.arange(1, len(finds) + 1), finds.sum()).sum()
    return float(np.cumsum(finds).sum() / best) if best else float("nan")


def pobl(finds: BoolArray, share: float = 0.1) -> float:
    """Return the proportion of all finds that lie in the first `share` of the order."""
    top = finds[: max(1, round(share * len(finds)))]
    return float(top.sum() / finds.sum()) if finds.any() else float("nan")


def auc_roc(finds: BoolArray) -> float:
    """Return the chance that a find comes before an item that is not one."""
    pairs = int(finds.sum()) * int((~finds).sum())
    return float(np.cumsum(finds)[~finds].sum() / pairs) if pairs else float("nan")


def precision_at_k(finds: BoolArray) -> float:
    """Return the precision after as many reviews as there are finds."""
    return float(finds[: finds.sum()].mean()) if finds.any() else float("nan")
