"""TestRank (Li et al. 2021): a graph network over labelled neighbours, then an MLP."""

from dataclasses import replace

import numpy as np

from dlprio_core.arrays import FloatArray, IntArray, unit_rows
from dlprio_core.models.neighbours import nearest
from dlprio_core.rankers import deepgini
from dlprio_core.rankers.base import Evidence, Ranker, Ranking, Reasons
from dlprio_core.rankers.explain import failure_ranking

SMALLEST_DISTANCE = 1e-3
SHOWN_NEIGHBOURS = 10
COLD_START = "DeepGini ranks until the labelled items include both a failure and a success."


def similarity_graph(
    vectors: FloatArray, sources: IntArray, k: int, device: str
) -> tuple[IntArray, FloatArray]:
    """Into every node, an edge from each of its k nearest `sources`, weighted 1 / distance.

    Returns the source nodes and the weights, both (nodes, k), nearest first.
    """
    own_rows = np.full(len(vectors), -1)
    own_rows[sources] = np.arange(len(sources))
    similarities, rows = nearest(vectors[sources], vectors, k, device, own_rows)
    return sources[rows], 1 / np.maximum(1 - similarities, SMALLEST_DISTANCE)


def rank(evidence: Evidence) -> Ranking:
    labelled = np.flatnonzero(evidence.known >= 0)
    failed = (evidence.known >= 0) & (evidence.known != evidence.predicted)
    if failed[labelled].all() or not failed.any():
        return replace(deepgini.rank(evidence), note=COLD_START)
    from dlprio_core.rankers.testrank_networks import failure_probability

    settings = evidence.settings
    vectors = unit_rows(evidence.signals["space"]["vectors"])
    sources, weights = similarity_graph(
        vectors, labelled, settings.testrank.neighbours, evidence.device
    )
    confidence = 1 - deepgini.gini_impurity(np.exp(evidence.log_probs))
    intrinsic = np.column_stack([evidence.logits, confidence]).astype(np.float32)
    scores = failure_probability(
        vectors, sources, weights, intrinsic, labelled, failed[labelled], settings, evidence.device
    )
    ranking = failure_ranking(evidence, scores, RANKER.name)
    near = failed[sources[:, :SHOWN_NEIGHBOURS]]
    context = f" It failed on {{2:.0f}} of the {near.shape[1]} most similar labelled items."
    numbers = np.column_stack([ranking.reasons.numbers, near.sum(axis=1)])
    return replace(ranking, reasons=Reasons([ranking.reasons.templates[0] + context], numbers))


RANKER = Ranker(
    "testrank",
    "TestRank",
    "a graph network that learns from labelled neighbours where the model fails",
    rank,
    requires=("outputs", "space"),
    learns=True,
    slow=True,
)
