"""Multiple-boundary clustering and prioritization (Shen et al. 2020)."""

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, FloatArray, best_other, pick
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking
from dlprio_core.ranking.explain import failure_ranking


def boundary_scores(log_probs: FloatArray, competing: BoolArray) -> FloatArray:
    """Each (top class, second class) pair gives up its highest p2 / p1, round after round.

    (items, classes) -> (items,): that ratio, less the item's round. Only `competing` items take
    up a turn.
    """
    first = log_probs.argmax(axis=1)
    second = best_other(log_probs, first)
    ratio = np.exp(pick(log_probs, second) - pick(log_probs, first))
    turns = pd.Series(np.where(competing, ratio, -1)).groupby([first, second])
    return ratio - (turns.rank(method="first", ascending=False).to_numpy() - 1)


def rank(evidence: Evidence) -> Ranking:
    scores = boundary_scores(evidence.log_probs, evidence.labels < 0)
    return failure_ranking(evidence, scores, RANKER.name)


RANKER = Ranker("mcp", "MCP", "the closest call between each pair of classes, in rounds", rank)
