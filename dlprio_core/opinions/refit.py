"""Bringing the pool of opinions up to date with verdicts."""

import numpy as np

from dlprio_core.arrays import FloatArray, IntArray, chunks
from dlprio_core.opinions import pool
from dlprio_core.opinions.pool import Table
from dlprio_core.opinions.trust import Trust

PEER_CUSHION = 3.0
RIDGE = 2.0
CELLS = 2**22


def peer_surprise(
    table: Table, probs: FloatArray, peers: IntArray, known: IntArray
) -> tuple[FloatArray, FloatArray]:
    """What each item's reviewed neighbours turned out to be, less what was expected of them.

    Returns that per candidate class (items, slots), and for the claim being right (items,).
    """
    items, columns = np.nonzero(known[peers] >= 0)
    others = peers[items, columns]
    by_class = np.zeros(probs.shape, np.float32)
    for part in chunks(np.arange(len(items)), CELLS // probs.shape[1] ** 2):
        own, other = table.candidates[items[part]], others[part]
        same = own[:, :, None] == table.candidates[other][:, None, :]
        expected = (same * probs[other][:, None, :]).sum(axis=2)
        np.add.at(by_class, items[part], (own == known[other][:, None]) - expected)
    held = (known[others] == table.candidates[others, 0]) - probs[others, 0]
    count = np.bincount(items, minlength=len(known)) + PEER_CUSHION
    return by_class / count[:, None], np.bincount(items, held, len(known)) / count


def regional_surprise(
    table: Table, probs: FloatArray, vectors: FloatArray, known: IntArray, classes: int
) -> FloatArray:
    """The same surprise, spread by ridge regression to items with no reviewed neighbour.

    (items, slots). A reviewed item gets what the others alone predict for it.
    """
    rows = np.flatnonzero(known >= 0)
    surprise = (known[rows, None] == np.arange(classes)).astype(np.float32)
    surprise[np.arange(len(rows))[:, None], table.candidates[rows]] -= probs[rows]
    seen = vectors[rows].astype(np.float64)
    solved = np.linalg.solve(seen.T @ seen + RIDGE * np.eye(seen.shape[1]), seen.T)
    slopes = (solved @ surprise).astype(np.float32)
    spread = np.concatenate(
        [
            np.take_along_axis(vectors[part] @ slopes, table.candidates[part], axis=1)
            for part in chunks(np.arange(len(known)), CELLS // classes)
        ]
    )
    leverage = (seen * solved.T).sum(axis=1, keepdims=True)
    own = np.take_along_axis(surprise, table.candidates[rows], axis=1)
    spread[rows] = (spread[rows] - leverage * own) / (1 - leverage)
    return spread


def refit(
    table: Table,
    trust: Trust,
    known: IntArray,
    peers: IntArray,
    vectors: FloatArray,
    flags: list[FloatArray],
) -> FloatArray:
    """Log-probabilities (items, slots), given the classes `known` so far (negative if not).

    `flags` are further facts per item that may bear on its claim, such as a monitor verdict.
    The fit is conditional on each item's opinions and starts from `trust`, so it is not misled
    by reviewed items being the most doubtful ones.
    """
    before = table.log_probs(trust.weights, trust.bias)
    rows = np.flatnonzero(known >= 0)
    if not len(rows):
        return before
    probs = np.exp(before)
    by_class, by_claim = peer_surprise(table, probs, peers, known)
    regional = regional_surprise(table, probs, vectors, known, len(trust.bias))
    is_claim = np.arange(probs.shape[1]) == 0
    # Each learnt opinion, with the mean and the spread of its weight before any verdict.
    learnt = [
        (by_class, 0.5, 1.5),
        (regional, 0.5, 1.5),
        (by_claim[:, None] * is_claim, 0.0, 1.5),
        *((flag[:, None] * is_claim, 0.0, 0.2) for flag in (np.ones(len(known)), *flags)),
    ]
    values, means, spreads = zip(*learnt, strict=True)
    wider = Table(table.candidates, np.dstack([table.values, *values]).astype(np.float32))
    precision = np.diag(np.r_[np.zeros(len(trust.weights)), np.array(spreads) ** -2.0])
    precision[: len(trust.weights), : len(trust.weights)] = trust.precision
    reviewed = wider.rows(rows)
    start = np.r_[trust.weights, means]
    fitted = pool.fit(
        reviewed, reviewed.slots(known[rows]), np.ones(len(rows)), start, precision, trust.bias
    )
    return wider.log_probs(*fitted)
