"""The default for faults: the chance that an item's label is wrong or its input foreign."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.answers import Said
from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.ranking.blending.calibration import Calibration
from dlprio_core.ranking.blending.clues import Clue
from dlprio_core.ranking.blending.faults import chance
from dlprio_core.ranking.blending.survey import standardised
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking
from dlprio_core.ranking.fault_reasons import LabelFacts, Suspicion, fault_reasons
from dlprio_core.ranking.label_checks import Checks, LabelChecks
from dlprio_core.ranking.registry import DEFAULT_METHOD
from dlprio_core.signals.copies import COPIES
from dlprio_core.signals.losses import LOSSES
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import Signal

FIRST_SCOUTS = 0.12
"""The share of the first batch that goes to scouts."""
SCOUT_WORTH = 0.1
"""Later, a scout is served before items less likely than this to be faults."""
FOREIGN_ODDS, REMOTE_WEIGHT = -10.0, 3.0
"""Before any verdict: the log-odds for a typical input, and what a unit of remoteness adds."""


class LabelDoubt(NamedTuple):
    """What a task makes of each given label."""

    wrong: FloatArray
    """The chance that it is wrong."""
    suggested: Labels | None
    clues: list[Clue]
    """What that says of the input being foreign."""
    facts: Callable[[IntArray], LabelFacts]
    rate: float | None = None
    """The share of labels that are likely to be wrong, as far as can be told without verdicts."""


def left_out(evidence: Evidence) -> list[NDArray[Any]]:
    """Return how badly the VAE rebuilt each item, and whether each mutant did without it."""
    if (mutants := evidence.lookup(MUTANTS)) is None:
        return []
    error = evidence.once("vae", partial(standardised, mutants.vae_error))
    return [error, *(~mutant.kept for mutant in mutants.by_layer.values())]


def _foreign(evidence: Evidence, checks: LabelChecks, clues: list[Clue]) -> FloatArray:
    """Return the chance that each item's input does not belong in the data set."""
    clues = [Clue(np.ones(len(checks.vectors), bool), FOREIGN_ODDS, 2.0), *clues]
    if checks.remoteness.size:
        clues.append(Clue(checks.remoteness, REMOTE_WEIGHT / checks.remoteness.shape[1], 0.4))
    clues += map(Clue, (*left_out(evidence), *evidence.flags()))
    if checks.vectors.size:
        clues.append(Clue(checks.vectors, 0.0, 2.0))
    unusable = evidence.answers.said == Said.UNUSABLE
    found = chance(clues, evidence.given.strata, checks.peers, evidence.judged, unusable)
    if not unusable.any():
        return found
    # One verdict is too few for the fit, which would take it for a slip. But in an odd cluster it
    # is what the scout was sent for, and is followed up at once.
    clusters, odd = checks.clusters + 1, np.isin(checks.clusters, checks.scouts)
    hits, reviews = (np.bincount(clusters, seen)[clusters] for seen in (unusable, evidence.judged))
    share = np.where(odd, hits / (reviews + 0.5), 0)
    return found + (1 - found.astype(np.float64)) * share**2


def _with_scouts(
    evidence: Evidence, checks: LabelChecks, scores: FloatArray
) -> tuple[FloatArray, BoolArray]:
    """Bring forward one item of each odd cluster that nobody has looked into; and say which."""
    judged = evidence.judged
    scouts = checks.scouts[~np.isin(checks.scouts, checks.clusters[judged])]
    size = evidence.settings.review.batch_size - evidence.settings.review.audits()
    lifted = scores.copy()
    lifted[scouts] = np.maximum(scores[scouts], SCOUT_WORTH)
    if 2 * judged.sum() < size and (open_ := evidence.given.present & ~judged).any():
        waiting = np.sort(scores[open_])[::-1]
        first = scouts[: int(FIRST_SCOUTS * size)]
        place = np.clip(size - len(first) - 2, 0, len(waiting) - 1)  # they end the batch
        lifted[first] = np.maximum(lifted[first], waiting[place])
    return lifted, lifted > scores


def fused_faults(
    checked: Signal[Checks],
    doubt_labels: Callable[[Evidence, Checks], LabelDoubt],
    *optional: Signal[Any],
) -> Ranker:
    """Return the ranker, for a task that doubts its labels so, given its checks of them."""

    def rank(evidence: Evidence) -> Ranking:
        checks = evidence.signal(checked)
        doubt = doubt_labels(evidence, checks)
        foreign = _foreign(evidence, checks, doubt.clues)
        raw, labelled = foreign + (1 - foreign) * doubt.wrong, evidence.given.present
        verdicts = evidence.judged[labelled], evidence.faulty[labelled]
        calibrated = Calibration(raw[labelled], *verdicts, doubt.rate)
        lifted, scouts = _with_scouts(evidence, checks, raw)
        chances = calibrated(raw)
        scores = chances.copy()
        scores[scouts] = calibrated(lifted[scouts])
        suspicion = Suspicion(np.where(foreign > doubt.wrong / 2, foreign, 0), scouts)
        reasons = partial(fault_reasons, evidence, checks, suspicion, doubt.facts)
        return Ranking(scores, doubt.suggested, reasons, DEFAULT_METHOD, chances=chances)

    return Ranker(
        DEFAULT_METHOD,
        "Combined",
        "every clue to a wrong label or a foreign input, refitted on verdicts (fused, in the docs)",
        FAULTS,
        rank,
        requires=(OUTPUTS, LOSSES, checked),
        optional=(MUTANTS, COPIES, *optional),
        takes_clues=True,
        learns=True,
    )
