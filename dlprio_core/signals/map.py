"""Each item's place on a flat map, on which similar items lie together."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, chunks
from dlprio_core.core.progress import Progress
from dlprio_core.numerics.hierarchy import Tree
from dlprio_core.numerics.searching import nearest_by_distance
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.store import SignalStore
from dlprio_core.signals.views import OfViews

PROJECTED, FEWEST = 10_000, 10
EARLY_STEPS, STEPS, REPORT_EVERY = 125, 250, 25
PERPLEXITY = 30
GAP = 0.1
"""The share of a rectangle that the rough map leaves empty at each cut."""


def rough_map(tree: Tree) -> FloatArray:
    """Place items on a plane at once, by their groups alone: (items, 2).

    Each node's rectangle is cut across its longer side, and shared between its two children by
    their sizes. A leaf's items are scattered about the middle of its own.
    """
    sizes, leaves = tree.sums(np.ones(len(tree.leaves))), len(tree.merges) + 1
    middles, sides = np.zeros((len(sizes), 2), np.float32), np.ones((len(sizes), 2), np.float32)
    for node in reversed(range(leaves, len(sizes))):
        axis = sides[node].argmax()
        for child, towards in zip(tree.merges[node - leaves], (-1, 1), strict=True):
            share = sizes[child] / max(sizes[node], 1)
            middles[child], sides[child] = middles[node], sides[node]
            middles[child, axis] += towards * sides[node, axis] * (1 - share) / 2
            sides[child, axis] *= share * (1 - GAP)
    scatter = np.random.default_rng(0).standard_normal((len(tree.leaves), 2), np.float32)
    return middles[tree.leaves] + sides[tree.leaves] * scatter / 5


def flat_map(vectors: FloatArray, seed: int, progress: Progress) -> FloatArray:
    """Place items on a plane: a sample by t-SNE, and the rest beside their neighbours."""
    from openTSNE import TSNE
    from openTSNE.affinity import PerplexityBasedNN
    from openTSNE.nearest_neighbors import PrecomputedNeighbors

    generator = np.random.default_rng(seed)
    # Equal vectors would hide one another, and leave t-SNE no distances to work with.
    vectors = vectors + 1e-3 * generator.standard_normal(vectors.shape, np.float32)
    if len(vectors) < FEWEST:
        return np.pad(vectors, ((0, 0), (0, 1)))[:, :2]
    sample = np.sort(generator.permutation(len(vectors))[:PROJECTED])
    known, done = vectors[sample], 0

    def report(*_: object) -> None:
        nonlocal done
        done += REPORT_EVERY
        progress("Drawing the map", done, EARLY_STEPS + STEPS)

    perplexity = min(PERPLEXITY, (len(known) - 1) // 3)
    distances, near = nearest_by_distance(known, known, 3 * perplexity + 1)
    index = PrecomputedNeighbors(near[:, 1:], distances[:, 1:])
    tsne = TSNE(
        early_exaggeration_iter=EARLY_STEPS,
        n_iter=STEPS,
        callbacks=report,
        callbacks_every_iters=REPORT_EVERY,
        random_state=seed,
    )
    affinities = PerplexityBasedNN(knn_index=index, perplexity=perplexity)
    placed = np.asarray(tsne.fit(known, affinities=affinities), np.float32)
    places = np.zeros((len(vectors), 2), np.float32)
    places[sample] = placed
    others = np.setdiff1d(np.arange(len(vectors)), sample)
    for rows in chunks(others, PROJECTED):
        progress("Placing the other items", int(rows[0]), len(vectors))
        # The median, because a mean would fall into the gap between two clusters.
        middle = np.median(placed[nearest_by_distance(known, vectors[rows], 5)[1]], axis=1)
        places[rows] = middle + generator.normal(0, 0.01 * placed.std(), middle.shape)
    return places


class MapSignal(OfViews[FloatArray]):
    """(items, 2)."""

    name = "map"
    title = "map"
    value = "places"
    costly = True

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        signals.progress("Drawing the map", 0, 0)
        vectors = np.hstack(list(self.views(signals, split).values()))
        entry.put(places=flat_map(vectors, signals.settings.seed, signals.progress))


MAP = MapSignal()
