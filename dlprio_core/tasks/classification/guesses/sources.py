"""Where opinions come from: the model, its transforms, and probes and neighbours in two spaces."""

from dataclasses import dataclass, field

import numpy as np

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray, by_spans, log_softmax
from dlprio_core.numerics.neighbours import nearest
from dlprio_core.numerics.probe import (
    FOLDS,
    PROBE_WIDTH,
    Projection,
    out_of_fold_log_probs,
    probe_log_probs,
    stratified_folds,
)

NEIGHBOURS = 20
NEIGHBOUR_WIDTH = 128
TRIAL_ITEMS, MOST_TRIED = 8000, 30_000
OWN = {"logits": "model", "shifted": "shifted", "mirrored": "mirrored"}
SPACES = ("embeddings", "features")


@dataclass
class Opinions:
    """Log-probabilities (items, classes) by name, and each item's neighbours' classes by space."""

    by_name: dict[str, FloatArray]
    neighbour_classes: dict[str, IntArray] = field(default_factory=dict)


def own_opinions(view: Arrays, rows: IntArray | slice) -> Opinions:
    """A view holds a split's `logits`, and any of `shifted`, `mirrored` and SPACES."""
    return Opinions({name: log_softmax(view[k][rows]) for k, name in OWN.items() if k in view})


def vote_log_probs(neighbour_classes: IntArray, shares: FloatArray) -> FloatArray:
    """(items, neighbours) -> (items, classes), as if all classes were equally common."""
    classes = len(shares)
    worth = np.float32(1 / (classes * shares))

    def votes(part: slice) -> FloatArray:
        count = part.stop - part.start
        cells = (np.arange(count)[:, None] * classes + neighbour_classes[part]).ravel()
        counts = np.bincount(cells, minlength=count * classes).reshape(count, classes)
        return log_softmax(np.log(counts.astype(np.float32) * worth + 5 / classes))

    return by_spans(votes, len(neighbour_classes), classes)


def class_shares(labels: IntArray, classes: int) -> FloatArray:
    return (np.bincount(labels, minlength=classes) + 0.5) / (len(labels) + 0.5 * classes)


def trial_rows(labels: IntArray, seed: int) -> IntArray:
    """Whole folds of the training items, enough to try the opinions on."""
    folds = stratified_folds(labels, seed)
    wanted = np.ceil(FOLDS * TRIAL_ITEMS / len(labels))
    rows = np.flatnonzero(folds < wanted)
    return rows[:: 1 + len(rows) // MOST_TRIED]


def consult(
    known: Arrays,
    labels: IntArray,
    rows: IntArray,
    other: Arrays | None,
    seed: int,
    device: str = "cpu",
) -> tuple[Opinions, Opinions | None]:
    """Opinions on `rows` of the labelled items, out of fold; and on every item of `other`."""
    classes, folds = known["logits"].shape[1], stratified_folds(labels, seed)
    shares, whole = class_shares(labels, classes), len(rows) == len(labels)
    tried = own_opinions(known, rows)
    asked = other and own_opinions(other, slice(None))
    for space in (space for space in SPACES if space in known and (not other or space in other)):
        projection = Projection.fit(known[space], PROBE_WIDTH)
        vectors = projection.apply(known[space])
        reference = vectors[:, :NEIGHBOUR_WIDTH]
        probe = out_of_fold_log_probs(vectors, labels, classes, folds, rows)
        found = [
            (
                tried,
                probe,
                nearest(
                    reference, reference if whole else reference[rows], NEIGHBOURS, device, rows
                ),
            )
        ]
        if other and asked:
            queries = projection.apply(other[space])
            near = nearest(reference, queries[:, :NEIGHBOUR_WIDTH], NEIGHBOURS, device)
            found.append((asked, probe_log_probs(vectors, labels, queries, classes), near))
        for opinions, probe, (_, neighbours) in found:
            said = opinions.neighbour_classes[space] = labels.astype(np.int32)[neighbours]
            opinions.by_name[f"{space} probe"] = probe
            opinions.by_name[f"{space} votes"] = vote_log_probs(said, shares)
    return tried, asked or None
