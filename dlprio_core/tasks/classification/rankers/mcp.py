"""Multiple-boundary clustering and prioritization (Shen et al. 2020)."""

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, FloatArray, best_other, pick
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.numerics.uncertainty import precise_log_probs
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking


def boundary_scores(log_probs: FloatArray, competing: BoolArray) -> FloatArray:
    """Score in rounds, in which each (top class, second class) pair gives up its highest p2 / p1.

    (items, classes) -> (items,): that ratio, less the item's round. Only `competing` items take
    up a turn.
    """
    first = log_probs.argmax(axis=1)
    second = best_other(log_probs, first)
    ratio = np.exp(pick(log_probs, second) - pick(log_probs, first))
    turns = pd.Series(np.where(competing, ratio, -1)).groupby([first, second])
    return ratio - (turns.rank(method="first", ascending=False).to_numpy() - 1)


def rank(evidence: Evidence) -> Ranking:
    scores = boundary_scores(precise_log_probs(evidence.scores), ~evidence.given.present)
    return evidence.explained(scores, RANKER.name)


RANKER = Ranker(
    "mcp", "MCP", "the closest call between each pair of classes, in rounds", FAILURES, rank
)
