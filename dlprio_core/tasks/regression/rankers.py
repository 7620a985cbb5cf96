"""Ranking a regression's items by how likely their values are to be wrong."""

import numpy as np

from dlprio_core.core.answers import Said
from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.ranking.baselines import LOSS, random_ranker
from dlprio_core.ranking.blending.clues import Clue
from dlprio_core.ranking.blending.faults import chance
from dlprio_core.ranking.contract import Evidence, Ranking, Reasons
from dlprio_core.ranking.dfaulo import dfaulo_rankers
from dlprio_core.ranking.fault_reasons import LabelFacts
from dlprio_core.ranking.fused_faults import LabelDoubt, fused_faults, left_out
from dlprio_core.ranking.registry import QueueSupport
from dlprio_core.signals.losses import LOSSES
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.tasks.regression.signals import VALUE_CHECKS, ValueChecks


def gap_ratios(given: Labels, predictions: FloatArray) -> FloatArray:
    """Return each item's distance from its targets, over the median of those distances."""
    gaps = np.linalg.norm(predictions - given.targets(), axis=1)
    usual, spread = np.median(gaps[given.present]), given.values[given.present].std()
    return np.asarray(gaps / max(float(usual), 1e-4 * spread, 1e-12))


def explain(evidence: Evidence, scores: FloatArray, method: str) -> Ranking:
    gaps = gap_ratios(evidence.given, evidence.scores)[:, None]
    template = "The model's values are {0:.1f} times as far from these as is usual."
    return Ranking(scores, None, lambda rows: Reasons([template], gaps[rows]), method)


def describe_items(
    evidence: Evidence, rows: IntArray, scores: list[FloatArray], losses: list[FloatArray]
) -> list[FloatArray]:
    """Standardise values and their losses, which come in any unit. Susp's penalty assumes 1."""
    given = evidence.given
    centre, spread = given.values[given.present].mean(axis=0), given.values[given.present].std()
    usual = np.abs(evidence.signal(LOSSES)[given.present]).mean() + 1e-12
    values = [(each - centre) / (spread + 1e-12) for each in (given.take(rows).targets(), *scores)]
    return [*values, *(loss / usual for loss in losses)]


def doubt_values(evidence: Evidence, checks: ValueChecks) -> LabelDoubt:
    """Weigh how far each item's values lie from every guess, and its losses."""
    labelled, mutants = evidence.given.present, evidence.lookup(MUTANTS)
    errors = np.linalg.norm(checks.guesses - evidence.given.targets(), axis=2)
    trust = (np.median(errors[:, labelled], axis=1) + 1e-12) ** -4.0
    gaps = gap_ratios(evidence.given, np.tensordot(trust / trust.sum(), checks.guesses, 1))
    losses = [evidence.signal(LOSSES)]
    if mutants:
        losses += [mutants.by_layer[layer].losses for layer in sorted(mutants.by_layer)]
    sizes = [gaps, *errors, *(loss - min(0, loss[labelled].min()) for loss in losses)]
    scaled = [np.log(np.maximum(size / (np.median(size[labelled]) + 1e-30), 0.2)) for size in sizes]
    clues = [Clue(np.ones(len(gaps)), -7.0, 3.0), Clue(scaled[0], 4.0, 1.5)]
    clues += [Clue(flag) for flag in (*left_out(evidence), *checks.remoteness.T)]
    clues += [Clue(values, 0.0, 0.7) for values in scaled[1:]]
    reviewed = evidence.judged & (evidence.answers.said != Said.UNUSABLE)
    no_peers = checks.peers[:, :0]  # a wrong value says little about a similar input's
    wrong = chance(clues, evidence.given.strata, no_peers, reviewed, evidence.faulty)

    def facts(rows: IntArray) -> LabelFacts:
        plain = "Wrong values? They lie {3:.1f} times as far as is usual from what was predicted."
        return {plain: np.ones(len(rows), bool)}, [gaps[rows]]

    return LabelDoubt(wrong.astype(np.float64), None, [Clue(scaled[0], 0.3, 1.0)], facts)


METHODS = [
    fused_faults(VALUE_CHECKS, doubt_values),
    *dfaulo_rankers(describe_items, explain),
    LOSS,
    random_ranker(FAULTS),
]
QUEUES = {FAULTS: QueueSupport(explain, METHODS, interim=LOSS)}
