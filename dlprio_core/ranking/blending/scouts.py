"""Items worth a look although no guess doubts their label: one of each odd cluster."""

import warnings

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, class_members

SCOUTS = 40
ODD = 0.25
"""A cluster is odd if its remoteness is this many standard deviations above the median."""
CLUSTER_SIZE, MOST_CLUSTERS = 80, 24
MOST_CLUSTERED = 20_000


def choose_scouts(
    vectors: FloatArray, labels: IntArray, remoteness: FloatArray, seed: int
) -> tuple[IntArray, IntArray]:
    """Return the most typical member of each remote cluster, remotest first; and the clusters.

    Each class is clustered on its own, and has its turn before any has a third.
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    clusters, found = np.full(len(labels), -1), []
    for rows in class_members(labels):
        count = min(MOST_CLUSTERS, len(rows) // CLUSTER_SIZE)
        if count < 2:
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # a class of equal vectors
            means = KMeans(count, n_init=1, max_iter=30, random_state=seed)
            means.fit(vectors[rows[:: 1 + len(rows) // MOST_CLUSTERED]])
        distances = means.transform(vectors[rows])
        nearest, own = distances.argmin(axis=1), []
        for index in np.unique(nearest):
            members = rows[nearest == index]
            clusters[members] = typical = members[distances[nearest == index, index].argmin()]
            own.append((float(np.median(remoteness[members])), typical))
        found += [
            (turn // 2, -far, row) for turn, (far, row) in enumerate(sorted(own)[::-1]) if far > ODD
        ]
    return np.array([row for *_, row in sorted(found)[:SCOUTS]], np.int64), clusters
