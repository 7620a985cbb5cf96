"""The methods that go by the model's own uncertainty: the less sure it is, the sooner."""

import numpy as np

from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.numerics.uncertainty import entropy, gini_impurity, precise_log_probs
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.tasks.classification.signals.dropout import DROPOUT


def _deepgini(evidence: Evidence) -> Ranking:
    return evidence.explained(gini_impurity(np.exp(precise_log_probs(evidence.scores))), "deepgini")


def _entropy(evidence: Evidence) -> Ranking:
    return evidence.explained(entropy(np.exp(precise_log_probs(evidence.scores))), "entropy")


def _dropout(evidence: Evidence) -> Ranking:
    """Rank by the entropy of the mean output with dropout on (Byun et al. 2019)."""
    return evidence.explained(entropy(evidence.signal(DROPOUT).astype(np.float64)), "dropout")


DEEPGINI = Ranker(
    "deepgini", "DeepGini", "the Gini impurity of the model's probabilities", FAILURES, _deepgini
)
ENTROPY = Ranker(
    "entropy", "Entropy", "the entropy of the model's probabilities", FAILURES, _entropy
)
WITH_DROPOUT = Ranker(
    "dropout",
    "Dropout",
    "the model's uncertainty with its dropout layers left on",
    FAILURES,
    _dropout,
    requires=(OUTPUTS, DROPOUT),
)
