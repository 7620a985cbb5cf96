"""What `fused` makes of each given class: how likely it is to be wrong, and why."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dlprio_core.core.answers import Said
from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, log_softmax, pick
from dlprio_core.ranking.blending.blend import Table
from dlprio_core.ranking.blending.calibration import noise_rate
from dlprio_core.ranking.blending.clues import Clue, against_claim
from dlprio_core.ranking.blending.faults import one_way_confusions, true_classes
from dlprio_core.ranking.blending.survey import standardised
from dlprio_core.ranking.contract import Evidence
from dlprio_core.ranking.fault_reasons import LabelFacts
from dlprio_core.ranking.fused_faults import LabelDoubt, left_out
from dlprio_core.signals.copies import COPIES
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.tasks.classification.guesses.sources import Method, guessers_in
from dlprio_core.tasks.classification.rankers.explain import as_labels, model_shares
from dlprio_core.tasks.classification.signals.class_checks import ClassChecks
from dlprio_core.tasks.classification.signals.second_look import SECOND_LOOK

MUTANT_WEIGHT, ONE_WAY_WEIGHT = 0.1, 0.6


def conflicting(evidence: Evidence) -> BoolArray:
    """Mark the items that have a near-copy with another label."""
    groups, known = evidence.lookup(COPIES), evidence.known.class_indices
    if groups is None:
        return np.zeros(len(known), bool)
    rows = np.flatnonzero((groups >= 0) & (known >= 0))
    pairs = np.unique(np.column_stack([groups[rows], known[rows]]), axis=0)
    mixed, counts = np.unique(pairs[:, 0], return_counts=True)
    return np.isin(groups, mixed[counts > 1])


class _BeforeVerdicts(NamedTuple):
    table: Table
    weights: FloatArray
    best_other: IntArray
    label_clues: list[Clue]
    input_clues: list[Clue]
    rate: float


def _before_verdicts(evidence: Evidence, checks: ClassChecks) -> _BeforeVerdicts:
    table, weights = Table(checks.candidates, checks.values), checks.weights
    if mutants := evidence.lookup(MUTANTS):
        outputs = (log_softmax(mutant.scores) for mutant in mutants.by_layer.values())
        views = [np.take_along_axis(output, table.candidates, axis=1) for output in outputs]
        table = Table(table.candidates, np.dstack([table.values, *views]))
        weights = np.r_[weights, np.full(len(views), MUTANT_WEIGHT * weights[0])]
    if second := evidence.lookup(SECOND_LOOK):
        moves = np.zeros((*table.candidates.shape, len(second.weights)), np.float32)
        moves[second.rows] = second.moves
        table = Table(table.candidates, np.dstack([table.values, moves]))
        weights = np.r_[weights, second.weights]
    blended = table.log_probs(weights, np.zeros(evidence.scores.shape[1], np.float32))
    other = pick(table.candidates, 1 + blended[:, 1:].argmax(axis=1))
    methods = [guesser.method for guesser in guessers_in(checks.guessers)]
    sharp = [k for k, method in enumerate(methods) if method in (Method.MODEL, Method.KERNEL)]
    unsure = standardised(np.column_stack([-table.values[:, :, k].max(axis=1) for k in sharp]))
    on_label = [Clue(flag, 0, 0.2) for flag in (unsure, *left_out(evidence), *evidence.flags())]
    labelled, lopsided = evidence.given.present, np.zeros(blended.shape, np.float32)
    of_labelled = table.candidates[labelled], blended[labelled]
    lopsided[labelled] = one_way_confusions(*of_labelled, evidence.scores.shape[1])
    if lopsided.any():
        on_label.append(Clue(lopsided, ONE_WAY_WEIGHT, slot=None))
    on_input = [Clue(unsure, 0.3 / len(sharp), 0.4), Clue(standardised(np.log(1 - blended[:, 0])))]
    rate = noise_rate(blended[evidence.given.present])
    return _BeforeVerdicts(table, weights, other, on_label, on_input, rate)


def _facts(
    evidence: Evidence, checks: ClassChecks, others: IntArray, conflicts: BoolArray, rows: IntArray
) -> LabelFacts:
    near, labels = checks.neighbour_classes[rows], evidence.given.class_indices[rows]
    votes, own = ((near == classes[:, None]).sum(axis=1) for classes in (others[rows], labels))
    wrong, plain = "Wrong label? ", "The model gives {3:.0%} to {label} and {4:.0%} to {suggested}."
    outvoted = f"{{5:.0f}} of its {near.shape[1]} nearest items are labelled {{suggested}}. "
    facts = {
        f"{wrong}A near-copy of it has another label. {plain}": conflicts[rows],
        wrong + outvoted + plain: (votes > own) & (4 * votes >= near.shape[1]),
        wrong + plain: np.ones(len(labels), bool),
    }
    return facts, [*model_shares(evidence, rows, labels, others[rows]), votes]


def doubt_classes(evidence: Evidence, checks: ClassChecks) -> LabelDoubt:
    first = evidence.once("first", partial(_before_verdicts, evidence, checks))
    answers, conflicts = evidence.answers, conflicting(evidence)
    # "Several fit" counts against the label, as if the best other class had been named.
    known = np.where(answers.said == Said.AMBIGUOUS, first.best_other, answers.labels.class_indices)
    known[~evidence.judged] = -1
    clues, count = [*first.label_clues, Clue(conflicts, -2.0, 1.0)], evidence.scores.shape[1]
    near = checks.peers, checks.vectors
    wrong, slot = against_claim(
        true_classes(first.table, first.weights, known, *near, clues, count)
    )
    others = pick(first.table.candidates, slot)
    facts = partial(_facts, evidence, checks, others, conflicts)
    return LabelDoubt(wrong, as_labels(evidence, others), first.input_clues, facts, first.rate)
