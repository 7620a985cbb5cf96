"""Nested groups of similar items: Ward's tree over many small k-means clusters."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, chunks

LEAF_SIZE, FEWEST_LEAVES, MOST_LEAVES = 40, 40, 600
SAMPLE = 40_000


def k_means(vectors: FloatArray, count: int, seed: int, steps: int = 300, starts: int = 1) -> Any:
    """Fit scikit-learn's KMeans. It is no fault if there are fewer distinct vectors."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(count, n_init=starts, max_iter=steps, random_state=seed).fit(vectors)


@dataclass(frozen=True)
class Tree:
    """Each item's leaf, and the two nodes that each later node joins, numbered as by SciPy."""

    leaves: IntArray
    merges: IntArray

    @classmethod
    def grow(cls, vectors: FloatArray, seed: int) -> "Tree":
        from scipy.cluster.hierarchy import linkage

        items = len(vectors)
        count = min(max(items // LEAF_SIZE, min(FEWEST_LEAVES, items // 4)), MOST_LEAVES)
        if count < 2:
            return cls(np.zeros(items, np.int32), np.zeros((0, 2), np.int32))
        sample = np.random.default_rng(seed).permutation(items)[:SAMPLE]
        means = k_means(vectors[sample], count, seed, steps=20)
        leaves = [means.predict(vectors[rows]) for rows in chunks(np.arange(items), SAMPLE)]
        merges = linkage(means.cluster_centers_, "ward")[:, :2]
        return cls(np.concatenate(leaves).astype(np.int32), merges.astype(np.int32))

    def sums(self, values: FloatArray) -> FloatArray:
        """Sum the values under each node: (items,) -> (nodes,)."""
        count = len(self.merges) + 1
        sums = np.bincount(self.leaves, values, 2 * count - 1).astype(np.float64)
        for node, (left, right) in enumerate(self.merges.tolist(), count):
            sums[node] = sums[left] + sums[right]
        return sums

    def rows(self, node: int) -> IntArray:
        count, waiting = len(self.merges) + 1, [node]
        inside = np.zeros(count, bool)
        while waiting:
            if (node := waiting.pop()) < count:
                inside[node] = True
            else:
                waiting += self.merges[node - count].tolist()
        return np.flatnonzero(inside[self.leaves])
