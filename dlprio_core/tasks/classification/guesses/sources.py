"""Where guesses come from: the model, its transforms, and probes and neighbours in two spaces."""

from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import FloatArray, IntArray, by_blocks, log_softmax, softmax
from dlprio_core.numerics.neighbours import nearest
from dlprio_core.numerics.probe import (
    FOLDS,
    PROBE_WIDTH,
    Projection,
    out_of_fold_log_probs,
    probe_log_probs,
    stratified_folds,
)
from dlprio_core.ranking.blending.survey import NEIGHBOUR_WIDTH, NEIGHBOURS

TRIAL_ITEMS, MOST_TRIED = 8000, 30_000
PEERS = 30
VOTE_DECAY = 3.0
"""An item's furthest neighbour usually has this much less say, as a log, than its nearest."""


class Method(StrEnum):
    """How a guess is made."""

    MODEL = "model"
    SHIFTED = "shifted"
    MIRRORED = "mirrored"
    PROBE = "probe"
    VOTES = "votes"
    KERNEL = "kernel"
    PEERS = "peers"


class Guesser(NamedTuple):
    """The kind of a guess: its method, and the space of vectors that it works in, if it has one."""

    method: Method
    space: str = ""


MODEL, SHIFTED, MIRRORED = Guesser(Method.MODEL), Guesser(Method.SHIFTED), Guesser(Method.MIRRORED)
INDEPENDENT_PROBE = Guesser(Method.PROBE, "embeddings")
INDEPENDENT_VOTES = Guesser(Method.VOTES, "embeddings")
FEATURE_VOTES, FEATURE_PEERS = Guesser(Method.VOTES, "features"), Guesser(Method.PEERS, "features")

Guesses = dict[Guesser, FloatArray]
"""Each one's log-probabilities, (items, classes)."""


def guessers_in(stored: NDArray[Any]) -> list[Guesser]:
    """Read back guessers that were stored as an array."""
    return [Guesser(Method(method), space) for method, space in stored.tolist()]


class View(NamedTuple):
    """What guesses about a split are made from."""

    logits: Guesses
    """The model's own, on each item as it is and under small transforms."""
    spaces: dict[str, FloatArray]

    def take(self, rows: IntArray) -> "View":
        logits = {guesser: values[rows] for guesser, values in self.logits.items()}
        return View(logits, {space: vectors[rows] for space, vectors in self.spaces.items()})

    def own_guesses(self, rows: IntArray | slice = slice(None)) -> Guesses:
        return {guesser: log_softmax(logits[rows]) for guesser, logits in self.logits.items()}


class Consulted(NamedTuple):
    guesses: Guesses
    neighbour_classes: dict[str, IntArray]
    """In each space, the classes of each item's nearest labelled items."""


def vote_weights(similarities: FloatArray) -> FloatArray:
    """Give nearer neighbours more say: (items, neighbours), nearest first, with a mean of 1."""
    behind = similarities[:, :1] - similarities
    usual = float(np.median(behind[:, -1])) if behind.size else 0.0
    weights = np.exp(-VOTE_DECAY * behind / max(usual, 1e-6))
    return weights / weights.mean(axis=1, keepdims=True)


def vote_log_probs(
    neighbour_classes: IntArray, shares: FloatArray, weights: FloatArray | None = None
) -> FloatArray:
    """Turn neighbours' classes into log-probabilities, as if all classes were equally common."""
    classes = len(shares)
    worth = np.float32(1 / (classes * shares))

    def votes(part: slice) -> FloatArray:
        count, says = part.stop - part.start, None if weights is None else weights[part].ravel()
        cells = (np.arange(count)[:, None] * classes + neighbour_classes[part]).ravel()
        counts = np.bincount(cells, says, count * classes).reshape(count, classes)
        return log_softmax(np.log(counts.astype(np.float32) * worth + 5 / classes))

    return by_blocks(votes, len(neighbour_classes), classes)


def by_peers(logits: FloatArray, features: FloatArray, device: str) -> FloatArray:
    """Guess each item's class by the model's probabilities for its nearest others."""
    vectors = Projection.fit(features, NEIGHBOUR_WIDTH).apply(features)
    similarities, near = nearest(vectors, vectors, PEERS, device, np.arange(len(vectors)))
    weights, classes = vote_weights(similarities) / near.shape[1], logits.shape[1]

    def averaged(part: slice) -> FloatArray:
        probs = sum(
            say[:, None] * softmax(logits[rows])
            for say, rows in zip(weights[part].T, near[part].T, strict=True)
        )
        return log_softmax(np.log(probs + np.float32(0.03 / classes)))

    return by_blocks(averaged, len(logits), classes)


def class_shares(labels: IntArray, classes: int) -> FloatArray:
    return (np.bincount(labels, minlength=classes) + 0.5) / (len(labels) + 0.5 * classes)


def trial_rows(labels: IntArray, seed: int) -> IntArray:
    """Whole folds of the training items, enough to try the guesses on."""
    folds = stratified_folds(labels, seed)
    wanted = np.ceil(FOLDS * TRIAL_ITEMS / len(labels))
    rows = np.flatnonzero(folds < wanted)
    return rows[:: 1 + len(rows) // MOST_TRIED]


def consult(
    known: View, labels: IntArray, rows: IntArray, other: View | None, seed: int, device: str
) -> tuple[Consulted, Consulted]:
    """Guess at `rows` of the labelled items, out of fold; and at every item of `other`, if any."""
    classes, folds = known.logits[MODEL].shape[1], stratified_folds(labels, seed)
    shares = class_shares(labels, classes)
    tried = Consulted(known.own_guesses(rows), {})
    asked = Consulted(other.own_guesses() if other else {}, {})

    def add(
        found: Consulted, space: str, probe: FloatArray, near: tuple[FloatArray, IntArray]
    ) -> None:
        said = found.neighbour_classes[space] = labels.astype(np.int32)[near[1]]
        found.guesses[Guesser(Method.PROBE, space)] = probe
        found.guesses[Guesser(Method.VOTES, space)] = vote_log_probs(
            said, shares, vote_weights(near[0])
        )

    for space, raw in known.spaces.items():
        if other and space not in other.spaces:
            continue
        projection = Projection.fit(raw, PROBE_WIDTH)
        vectors = projection.apply(raw)
        reference = vectors[:, :NEIGHBOUR_WIDTH]
        queries = reference if len(rows) == len(labels) else reference[rows]
        near = nearest(reference, queries, NEIGHBOURS, device, rows)
        probed = out_of_fold_log_probs(vectors, labels, classes, folds, rows, device)
        add(tried, space, probed, near)
        if other:
            queries = projection.apply(other.spaces[space])
            near = nearest(reference, queries[:, :NEIGHBOUR_WIDTH], NEIGHBOURS, device)
            add(asked, space, probe_log_probs(vectors, labels, queries, classes, device), near)
    return tried, asked
