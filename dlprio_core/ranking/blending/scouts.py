"""Items worth a look although no guess doubts their label: one of each odd cluster."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, class_members
from dlprio_core.numerics.means import closest_centres, refined_centres, spread_centres
from dlprio_core.numerics.threads import every_core

SCOUTS = 40
ODD = 0.25
"""A cluster is odd if its remoteness is this many standard deviations above the median."""
CLUSTER_SIZE, MOST_CLUSTERS = 80, 24
MOST_CLUSTERED, ROUNDS = 20_000, 12


@every_core()
def choose_scouts(
    vectors: FloatArray, labels: IntArray, remoteness: FloatArray, seed: int
) -> tuple[IntArray, IntArray]:
    """Return the most typical member of each remote cluster, remotest first; and the clusters.

    Each class is clustered on its own, and has its turn before any has a third.
    """
    clusters, found = np.full(len(labels), -1), []
    for rows in class_members(labels):
        count = min(MOST_CLUSTERS, len(rows) // CLUSTER_SIZE)
        if count < 2:
            continue
        sample = vectors[rows[:: 1 + len(rows) // MOST_CLUSTERED]]
        centres = refined_centres(sample, spread_centres(sample, count, seed), ROUNDS)
        nearest, own = closest_centres(vectors[rows], centres), []
        for index in np.unique(nearest):
            members = rows[nearest == index]
            distances = np.square(vectors[members] - centres[index]).sum(axis=1)
            clusters[members] = typical = members[distances.argmin()]
            own.append((float(np.median(remoteness[members])), typical))
        found += [
            (turn // 2, -far, row) for turn, (far, row) in enumerate(sorted(own)[::-1]) if far > ODD
        ]
    return np.array([row for *_, row in sorted(found)[:SCOUTS]], np.int64), clusters
