"""TestRank (Li et al. 2021): a graph network over labelled neighbours, then an MLP."""

from dataclasses import replace

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, softmax, unit_rows
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.numerics.neighbours import nearest
from dlprio_core.numerics.uncertainty import gini_impurity
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking, Reasons
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.space import SPACE
from dlprio_core.tasks.classification.rankers.uncertainty import DEEPGINI
from dlprio_core.tasks.classification.signals.seeds import SEEDS

SMALLEST_DISTANCE = 1e-3
SHOWN_NEIGHBOURS = 10
COLD_START = "DeepGini ranks until the labelled items include both a failure and a success."


def similarity_graph(
    vectors: FloatArray, sources: IntArray, k: int, device: str
) -> tuple[IntArray, FloatArray]:
    """Link every node from each of its k nearest `sources`, with a weight of 1 / distance.

    Returns the source nodes and the weights, both (nodes, k), nearest first.
    """
    own_rows = np.full(len(vectors), -1)
    own_rows[sources] = np.arange(len(sources))
    similarities, rows = nearest(vectors[sources], vectors, k, device, own_rows)
    return sources[rows], 1 / np.maximum(1 - similarities, SMALLEST_DISTANCE)


def _nodes(evidence: Evidence) -> tuple[FloatArray, FloatArray, IntArray]:
    """Vectors, logits and known classes: the pool's, followed by train's if it seeds the graph."""
    own = (evidence.signal(SPACE).vectors, evidence.scores, evidence.known.class_indices)
    seeds = evidence.lookup(SEEDS)
    if seeds is None:
        return own
    return np.r_[own[0], seeds.vectors], np.r_[own[1], seeds.logits], np.r_[own[2], seeds.labels]


def rank(evidence: Evidence) -> Ranking:
    vectors, logits, known = _nodes(evidence)
    labelled = np.flatnonzero(known >= 0)
    failed = (known >= 0) & (known != logits.argmax(axis=1))
    if failed[labelled].all() or not failed.any():
        return replace(DEEPGINI.rank(evidence), note=COLD_START)
    from dlprio_core.tasks.classification.rankers.testrank_networks import failure_probability

    settings, device, count = evidence.settings, evidence.device, len(evidence.given)
    vectors = unit_rows(vectors)
    edges = near = similarity_graph(vectors, labelled, settings.testrank.neighbours, device)
    if settings.testrank.graph == "exact":
        edges = similarity_graph(
            vectors, np.arange(len(known)), settings.testrank.neighbours, device
        )
    confidence = 1 - gini_impurity(softmax(logits))
    intrinsic = np.column_stack([logits, confidence]).astype(np.float32)
    scores = failure_probability(
        vectors, *edges, intrinsic, labelled, failed[labelled], settings, device, evidence.memory
    )
    ranking = evidence.explained(scores[:count], RANKER.name)
    shown = failed[near[0][:count, :SHOWN_NEIGHBOURS]]
    context = f" It failed on {{2:.0f}} of the {shown.shape[1]} most similar labelled items."
    plain = ranking.reasons(np.arange(count))
    numbers = np.column_stack([plain.numbers, shown.sum(axis=1)])
    return replace(ranking, reasons=Reasons([plain.templates[0] + context], numbers).of)


RANKER = Ranker(
    "testrank",
    "TestRank",
    "a graph network that learns from labelled neighbours where the model fails",
    FAILURES,
    rank,
    requires=(OUTPUTS, SPACE),
    also_requires=lambda settings: (SEEDS,) if settings.testrank.seed_from_train else (),
    learns=True,
    slow=True,
    imports=(f"{__package__}.testrank_networks",),
)
