"""The suggestion and the reason that follow from the model's logits alone."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, best_other, by_blocks, pick, softmax
from dlprio_core.core.labels import Labels
from dlprio_core.ranking.contract import Evidence, Ranking, Reasons
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.tasks.classification.labels import ClassLabels

MODEL_SAYS = "The model gives {0:.0%} to {predicted} and {1:.0%} to {suggested}."
OF_LABEL = "The model gives {0:.0%} to the label, {label}, and {1:.0%} to {suggested}."


def model_shares(evidence: Evidence, rows: IntArray, *classes: IntArray) -> list[FloatArray]:
    """Return the model's probabilities for one class of each of these rows."""

    def picked(part: slice) -> FloatArray:
        probs = softmax(evidence.scores[rows[part]])
        return np.column_stack([pick(probs, column[part]) for column in classes])

    return list(by_blocks(picked, len(rows), evidence.scores.shape[1]).T)


def as_labels(evidence: Evidence, indices: IntArray) -> Labels:
    return ClassLabels.of(indices, evidence.given.classes)


def _against(
    claims: IntArray, template: str, evidence: Evidence, scores: FloatArray, method: str
) -> Ranking:
    suggested = best_other(evidence.scores, claims)

    def reasons(rows: IntArray) -> Reasons:
        shares = model_shares(evidence, rows, claims[rows], suggested[rows])
        return Reasons([template], np.column_stack(shares))

    return Ranking(scores, as_labels(evidence, suggested), reasons, method)


def explain_failures(evidence: Evidence, scores: FloatArray, method: str) -> Ranking:
    return _against(evidence.signal(OUTPUTS).predicted, MODEL_SAYS, evidence, scores, method)


def explain_faults(evidence: Evidence, scores: FloatArray, method: str) -> Ranking:
    return _against(evidence.given.class_indices, OF_LABEL, evidence, scores, method)
