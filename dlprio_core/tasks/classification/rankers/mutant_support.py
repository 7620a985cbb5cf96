"""What DFauLo needs to know of classes."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, best_other, pick, softmax
from dlprio_core.ranking.contract import Evidence, Ranking, Reasons
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.tasks.classification.rankers.explain import as_labels


def describe_items(
    evidence: Evidence, rows: IntArray, scores: list[FloatArray], losses: list[FloatArray]
) -> list[FloatArray]:
    """Return the one-hot labels, and each model's probabilities and loss."""
    one_hot = evidence.given.class_indices[rows, None] == np.arange(scores[0].shape[1])
    return [one_hot.astype(np.float32), *map(softmax, scores), *losses]


def _support(evidence: Evidence) -> tuple[IntArray, Reasons]:
    """Return the best other class by the model and its mutants, and the reasons."""
    mutants, labels = evidence.signal(MUTANTS).by_layer, evidence.given.class_indices
    logits = [evidence.scores, *(mutant.scores for mutant in mutants.values())]
    mean = sum(map(softmax, logits[1:]), softmax(logits[0])) / len(logits)
    suggested = best_other(mean, labels)
    votes = np.sum([outputs.argmax(axis=1) == suggested for outputs in logits], axis=0)
    support = "The model and its 3 mutants give {0:.0%} on average to {label}"
    templates = [
        support + ".",
        support + "; {1:.0f} of the 4 say {suggested}.",
        "It looks unlike other items labelled {label}. " + support + ".",
    ]
    choice = np.select([votes > 1, ~mutants["input"].kept, votes > 0], [1, 2, 1], 0)
    return suggested, Reasons(templates, np.column_stack([pick(mean, labels), votes]), choice)


def explain_by_mutants(evidence: Evidence, scores: FloatArray, method: str) -> Ranking:
    suggested, reasons = evidence.once("support", lambda: _support(evidence))
    return Ranking(scores, as_labels(evidence, suggested), reasons.of, method)
