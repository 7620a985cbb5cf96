"""Bringing the blend of guesses up to date with verdicts."""

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, by_blocks, pick, row_blocks
from dlprio_core.ranking.blending import blend
from dlprio_core.ranking.blending.blend import Table, Trust
from dlprio_core.ranking.blending.clues import Clue, laid_out, prior_of, weighed

PEER_CUSHION = 3.0
RIDGE = 2.0
MOST_FITTED = 4000
"""For up to ten classes. Each class has a bias to fit, so more classes need more."""


def marked_peers(peers: IntArray, marked: BoolArray) -> tuple[IntArray, IntArray]:
    """Return each pair of an item and a marked peer of it."""
    if not marked.any() or not peers.size:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    flat = peers.reshape(-1)
    places = np.concatenate(
        [part.start + np.flatnonzero(marked.take(flat[part])) for part in row_blocks(len(flat), 8)]
    )
    return places // peers.shape[1], flat[places]


def surprises(table: Table, probs: FloatArray, known: IntArray, classes: int) -> FloatArray:
    """Return what each known item turned out to be, less its `probs`: (known, classes)."""
    rows = np.flatnonzero(known >= 0)
    surprise = (known[rows, None] == np.arange(classes)).astype(np.float32)
    surprise[np.arange(len(rows))[:, None], table.candidates[rows]] -= probs
    return surprise


def _of_candidates(by_class: FloatArray, candidates: IntArray) -> FloatArray:
    """Pick each item's candidate classes: (items, classes) -> (items, slots)."""
    return by_class.take(by_class.shape[1] * np.arange(len(by_class))[:, None] + candidates)


def peer_surprise(
    table: Table, surprise: FloatArray, peers: IntArray, known: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the cushioned mean surprise of each item's reviewed neighbours.

    Per candidate class (items, slots), and for the claim being right (items,).
    """
    from scipy.sparse import csr_array

    rows, (items, others) = np.flatnonzero(known >= 0), marked_peers(peers, known >= 0)
    counts, places = np.bincount(items), np.cumsum(known >= 0, dtype=np.int32) - 1
    touched = np.flatnonzero(counts)
    share = np.asarray(1 / (counts[items] + PEER_CUSHION), np.float32)
    edges = share, places[others], np.r_[0, counts[touched].cumsum()]
    mean = csr_array(edges, (len(touched), len(rows)))
    by_class = np.zeros(table.candidates.shape, np.float32)
    for part in row_blocks(len(touched), surprise.shape[1]):
        some = touched[part]
        by_class[some] = _of_candidates(mean[part] @ surprise, table.candidates[some])
    by_claim = np.zeros(len(known), np.float32)
    by_claim[touched] = mean @ pick(surprise, table.candidates[rows, 0])
    return by_class, by_claim


def regional_surprise(
    table: Table, surprise: FloatArray, vectors: FloatArray, known: IntArray
) -> FloatArray:
    """Spread the same surprise by ridge regression, to items with no reviewed neighbour.

    (items, slots). A reviewed item gets what the others alone predict for it.
    """
    rows = np.flatnonzero(known >= 0)
    seen = vectors[rows].astype(np.float64)
    solved = np.linalg.inv(seen.T @ seen + RIDGE * np.eye(seen.shape[1])) @ seen.T
    slopes = (solved @ surprise).astype(np.float32)

    def predicted(part: slice) -> FloatArray:
        return _of_candidates(vectors[part] @ slopes, table.candidates[part])

    spread = by_blocks(predicted, len(known), max(surprise.shape[1], 128))
    leverage = np.einsum("ij,ji->i", seen, solved)[:, None]
    own = _of_candidates(surprise, table.candidates[rows])
    spread[rows] = (spread[rows] - leverage * own) / (1 - leverage)
    return spread


def thinned(slots: IntArray, classes: int) -> tuple[IntArray, FloatArray]:
    """Return which answers to fit on, and how many each stands for.

    Those that upheld the claim and those that did not are thinned apart.
    """
    counts, most = np.zeros(len(slots)), MOST_FITTED * max(10, classes) // 10
    for kind in (slots == 0, slots != 0):
        if len(places := np.flatnonzero(kind)):
            kept = places[np.linspace(0, len(places), min(len(places), most), False, dtype=int)]
            counts[kept] = len(places) / len(kept)
    return np.flatnonzero(counts), counts[counts > 0]


def refit(
    table: Table,
    trust: Trust,
    known: IntArray,
    peers: IntArray,
    vectors: FloatArray,
    flags: list[FloatArray],
) -> FloatArray:
    """Return log-probabilities, (items, slots), given the classes `known` so far (negative if not).

    `flags` are further facts per item that may bear on its claim, such as a monitor verdict.
    The fit is conditional on each item's guesses and starts from `trust`, so it is not misled
    by reviewed items being the most doubtful ones.
    """
    clues, rows = [Clue(table.values, trust.weights, slot=None)], np.flatnonzero(known >= 0)
    weights, bias = trust.weights, trust.bias
    if len(rows):
        probs = np.exp(table.rows(rows).log_probs(weights, bias))
        surprise = surprises(table, probs, known, len(bias))
        by_class, by_claim = peer_surprise(table, surprise, peers, known)
        regional = regional_surprise(table, surprise, vectors, known)
        clues += [Clue(by_class, 0.5, 1.5, None), Clue(regional, 0.5, 1.5, None)]
        clues.append(Clue(by_claim, 0.0, 1.5))
        clues += [Clue(flag, 0.0, 0.2) for flag in (np.ones(len(known), bool), *flags)]
        start, spreads = prior_of(clues)
        precision = np.diag(spreads**-2.0)
        precision[: len(weights), : len(weights)] = trust.precision
        slots = table.rows(rows).slots(known[rows])
        kept, counts = thinned(slots, len(bias))
        reviewed = Table(table.candidates[rows[kept]], laid_out(clues, rows[kept], probs.shape[1]))
        weights, bias = blend.fit(reviewed, slots[kept], counts, start, precision, bias)
    return weighed(clues, weights, lambda part: np.float32(bias).take(table.candidates[part]))
