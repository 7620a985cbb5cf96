"""The suggestion and the reason that follow from the model's outputs alone."""

import numpy as np

from dlprio_core.arrays import FloatArray, best_other, pick
from dlprio_core.rankers.base import Evidence, Ranking, Reasons

MODEL_SAYS = "The model gives {0:.0%} to {predicted} and {1:.0%} to {suggested}."


def failure_ranking(evidence: Evidence, scores: FloatArray, method: str) -> Ranking:
    suggested = best_other(evidence.logits, evidence.predicted)
    shares = [pick(evidence.log_probs, classes) for classes in (evidence.predicted, suggested)]
    reasons = Reasons([MODEL_SAYS], np.exp(np.column_stack(shares)))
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
        return Ranking(scores, np.zeros(len(scores), np.int64), Reasons([template], gaps), method)
    suggested = best_other(evidence.logits, evidence.labels)
    shares = [pick(evidence.log_probs, classes) for classes in (evidence.labels, suggested)]
    template = "The model gives {0:.0%} to the label, {label}, and {1:.0%} to {suggested}."
    return Ranking(scores, suggested, Reasons([template], np.exp(np.column_stack(shares))), method)
