"""The methods that rank by what the monitors say."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.monitors.clues import MARKS
from dlprio_core.monitors.signals.boxes import BOX_VERDICTS
from dlprio_core.monitors.signals.violations import VIOLATIONS
from dlprio_core.numerics.uncertainty import entropy, gini_impurity, precise_log_probs
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking
from dlprio_core.signals.outputs import OUTPUTS


def two_level_scores(verdicts: IntArray, uncertainty: FloatArray, zero: float) -> FloatArray:
    """Score by monitor verdict, then the uncertainty within it. Those up to `zero` go last."""
    return np.where(uncertainty > zero, verdicts, -1) + uncertainty / (1 + uncertainty)


def _deepabstraction(evidence: Evidence) -> Ranking:
    """Rank rejected, uncertain, then accepted items, the unsure first (Al-Qadasi et al. 2022)."""
    settings, verdicts = evidence.settings.boxes, evidence.signal(BOX_VERDICTS).verdicts
    measure = gini_impurity if settings.score == "gini" else entropy
    uncertainty = measure(np.exp(precise_log_probs(evidence.scores)))
    scores = two_level_scores(verdicts, uncertainty, settings.zero)
    ranking = evidence.explained(scores, "deepabstraction")
    return ranking.prefaced([mark.meaning for mark in MARKS], verdicts)


def _metamorphic(evidence: Evidence) -> Ranking:
    """Rank by the relations broken (Hoang et al. 2018), then by the probability that they cost."""
    violations = evidence.signal(VIOLATIONS)
    scores = violations.broken.sum(axis=1, dtype=np.float64)
    if violations.kept is not None:
        scores += 0.999 * (1 - violations.kept.mean(axis=1, dtype=np.float64))
    sets, choice = np.unique(violations.broken, axis=0, return_inverse=True)
    joined = (", ".join(violations.names[row]) for row in sets)
    listed = [names.replace("{", "{{").replace("}", "}}") for names in joined]
    sentences = [f"Its prediction changes under: {names}." if names else "" for names in listed]
    return evidence.explained(scores, "metamorphic").prefaced(sentences, choice)


RANKERS = [
    Ranker(
        "deepabstraction",
        "DeepAbstraction",
        "the monitor verdict, then the model's uncertainty",
        FAILURES,
        _deepabstraction,
        requires=(OUTPUTS, BOX_VERDICTS),
    ),
    Ranker(
        "metamorphic",
        "Metamorphic",
        "how many metamorphic relations the model breaks on the item",
        FAILURES,
        _metamorphic,
        requires=(OUTPUTS, VIOLATIONS),
    ),
]
