"""The suggestion and the reason that follow from the model's outputs alone."""

from functools import partial

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, best_other
from dlprio_core.ranking.contract import Evidence, Ranking, Reasons

MODEL_SAYS = "The model gives {0:.0%} to {predicted} and {1:.0%} to {suggested}."


def _by_shares(
    template: str, evidence: Evidence, claims: IntArray, suggested: IntArray, rows: IntArray
) -> Reasons:
    shares = evidence.shares(rows, claims[rows], suggested[rows])
    return Reasons([template], np.column_stack(shares))


def failure_ranking(evidence: Evidence, scores: FloatArray, method: str) -> Ranking:
    suggested = best_other(evidence.logits, evidence.predicted)
    reasons = partial(_by_shares, MODEL_SAYS, evidence, evidence.predicted, suggested)
    return Ranking(scores, suggested, reasons, method)


def gap_ratios(evidence: Evidence, predictions: FloatArray) -> FloatArray:
    """Each item's distance from its targets, over the median of those distances."""
    assert evidence.targets is not None
    gaps, labelled = np.linalg.norm(predictions - evidence.targets, axis=1), evidence.labels >= 0
    return gaps / max(
        float(np.median(gaps[labelled])), 1e-4 * evidence.targets[labelled].std(), 1e-12
    )


def fault_ranking(evidence: Evidence, scores: FloatArray, method: str) -> Ranking:
    if evidence.targets is not None:
        gaps = gap_ratios(evidence, evidence.outputs)[:, None]
        template = "The model's values are {0:.1f} times as far from these as is usual."
        return Ranking(
            scores,
            np.zeros(len(scores), np.int64),
            lambda rows: Reasons([template], gaps[rows]),
            method,
        )
    suggested = best_other(evidence.logits, evidence.labels)
    template = "The model gives {0:.0%} to the label, {label}, and {1:.0%} to {suggested}."
    reasons = partial(_by_shares, template, evidence, evidence.labels, suggested)
    return Ranking(scores, suggested, reasons, method)
